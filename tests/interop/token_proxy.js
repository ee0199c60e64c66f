// Runs the conformance suite, which sends no token, through a loopback proxy that adds one and changes nothing else.
// Usage: node token_proxy.js URL TOKEN [the suite's options]
import { spawn } from "node:child_process";
import http from "node:http";
import { fileURLToPath } from "node:url";

const [url, token, ...options] = process.argv.slice(2);
const { hostname, port } = new URL(url);

const proxy = http.createServer((request, response) => {
  const headers = [...request.rawHeaders, "Authorization", `Bearer ${token}`];
  const onward = http.request({ hostname, port, path: request.url, method: request.method, headers, agent: false });
  onward.on("response", (answer) => {
    response.writeHead(answer.statusCode, answer.rawHeaders).flushHeaders();
    answer.on("error", () => response.destroy()).pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  request.pipe(onward);
});

proxy.listen(0, "127.0.0.1", () => {
  const suite = fileURLToPath(new URL("node_modules/.bin/conformance", import.meta.url));
  const through = `http://127.0.0.1:${proxy.address().port}/mcp`;
  spawn(process.execPath, [suite, "server", "--url", through, ...options], { stdio: "inherit" }).on("exit", (code) =>
    process.exit(code ?? 1),
  );
});
