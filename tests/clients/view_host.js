// A minimal MCP Apps host, which renders a view in a sandboxed iframe.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

window.showView = async (html, result) => {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.sandbox = "allow-scripts";
  frame.style = "width: 100%; border: 0";
  const bridge = new AppBridge(null, { name: "test", version: "1" }, {});
  bridge.oninitialized = () => bridge.sendToolInput({ arguments: {} }).then(() => bridge.sendToolResult(result));
  bridge.onsizechange = ({ height }) => (frame.height = height);
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html;
};
