// The official TypeScript client lists the tools, reads every resource and peels a plate.
// Usage: node peel.js JSON, with {era, peel, url, token} or {era, peel, command}. Prints what it saw.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { era, peel, url, token, command } = JSON.parse(process.argv[2]);
const transport = url
  ? new StreamableHTTPClientTransport(new URL(url), {
      requestInit: { headers: { Authorization: `Bearer ${token}` } },
    })
  : new StdioClientTransport({ command: command[0], args: command.slice(1) });
const mode = era === "2026-07-28" ? { pin: era } : "legacy";
const client = new Client({ name: "interop", version: "0" }, { versionNegotiation: { mode } });

await client.connect(transport);
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const resources = {};
for (const { uri } of (await client.listResources()).resources) {
  resources[uri] = JSON.parse((await client.readResource({ uri })).contents[0].text);
}
const result = await client.callTool({ name: "invoke", arguments: peel });
const record = JSON.parse(result.content[0].text);
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools, resources, record }));
await client.close();
