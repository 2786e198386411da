"""An MCP server on standard input and output. Its one tool returns a GIF, a PDF and a note."""

import base64
import json
import sys
from pathlib import Path

TOOL = {
    "name": "find",
    "description": "Find a note.",
    "inputSchema": {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]},
    "annotations": {"readOnlyHint": True},
}


def result_of(method, parameters):
    if method == "initialize":
        return {
            "protocolVersion": parameters["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": [TOOL]}
    if method != "tools/call":
        return None
    gif, pdf = (base64.b64encode(Path(path).read_bytes()).decode() for path in sys.argv[1:])
    resource = {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": pdf}
    return {
        "content": [
            {"type": "image", "mimeType": "image/gif", "data": gif},
            {"type": "resource", "resource": resource},
            {"type": "text", "text": f"note-about-{parameters['arguments']['q']}"},
        ]
    }


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    result = result_of(request["method"], request.get("params"))
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
