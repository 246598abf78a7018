// Lists the tools and runs the tool calls in $CALLS with the official TypeScript client, 1.x.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { MCP_URL, MCP_TOKEN, CALLS } = process.env;
const Transport = MCP_URL.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
const client = new Client({ name: "test", version: "1" });
await client.connect(new Transport(new URL(MCP_URL), { requestInit: { headers: { Authorization: `Bearer ${MCP_TOKEN}` } } }));

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const responses = [];
for (const [name, input] of JSON.parse(CALLS)) {
  responses.push((await client.callTool({ name, arguments: input })).content[0].text);
}
await client.close();
console.log(JSON.stringify({ tools, responses }));
