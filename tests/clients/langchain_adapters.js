// Lists the tools and runs the tool calls in $CALLS with @langchain/mcp-adapters, which validates each call first.
import { MCPAdapter } from "@langchain/mcp-adapters";

const { MCP_URL: url, MCP_TOKEN, CALLS } = process.env;
const transport = url.endsWith("/sse") ? "sse" : "http";
const adapter = new MCPAdapter({
  servers: { odoo: { transport, url, headers: { Authorization: `Bearer ${MCP_TOKEN}` } } },
  prefixToolNameWithServerName: false,
});

const tools = Object.fromEntries((await adapter.listTools()).map((tool) => [tool.name, tool]));
const responses = [];
for (const [name, input] of JSON.parse(CALLS)) {
  const response = await tools[name].invoke(input).catch((error) => error.message);
  responses.push(typeof response === "string" ? response : response[0].text);
}
await adapter.close();
console.log(JSON.stringify({ tools: Object.keys(tools), responses }));
