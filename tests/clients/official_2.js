// Lists the tools and runs the tool calls in $CALLS with the official TypeScript client, 2.x, pinned to protocol 2026-07-28.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { MCP_URL, MCP_TOKEN, CALLS } = process.env;
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
await client.connect(new StreamableHTTPClientTransport(new URL(MCP_URL), { authProvider: { token: async () => MCP_TOKEN } }));

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const responses = [];
for (const [name, input] of JSON.parse(CALLS)) {
  responses.push((await client.callTool({ name, arguments: input })).content[0].text);
}
await client.close();
console.log(JSON.stringify({ tools, responses }));
