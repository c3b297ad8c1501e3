"""As much of a W&B server as the real client needs to create, resume and sync a run, and to
save a report."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        #: Each run's lines of history, by its id.
        self.runs, self.reports, self.refusing = {}, [], False
        self.environment = {
            "WANDB_BASE_URL": f"http://127.0.0.1:{self.server_port}",
            "WANDB_API_KEY": "0" * 40,
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def query(self, name, given):
        project = {"name": "project", "entity": {"name": "team"}}
        if name == "UpsertBucket":
            self.runs.setdefault(run := given.get("name") or given["id"], [])
            return {"upsertBucket": {"bucket": {"id": run, "name": run, "project": project}}}
        if name == "GetProjects":
            return {
                "models": {
                    "pageInfo": {"__typename": "PageInfo", "endCursor": None, "hasNextPage": False},
                    "edges": [],
                }
            }
        if name == "upsertView":
            self.reports.append(json.loads(given["spec"]))
            own = {"name": "project", "entityName": "team"}
            return {"upsertView": {"view": given | {"id": "1", "project": own}}}
        if name == "RunResumeStatus":
            return {"model": project | {"bucket": self._resumed(given["name"])}}
        if name == "CreateRunFiles":
            place = self.environment["WANDB_BASE_URL"]
            files = [{"name": file, "uploadUrl": place} for file in given["files"]]
            return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        return {"viewer": {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}}}

    def _resumed(self, run):
        if (lines := self.runs.get(run)) is None:
            return None
        counts = {"historyLineCount": len(lines), "logLineCount": 0, "eventsLineCount": 0}
        tails = {"historyTail": json.dumps(lines[-1:]), "eventsTail": "[]"}
        stored = {"config": "{}", "summaryMetrics": "{}", "wandbConfig": '{"t": 1}'}
        return {"id": run, "name": run, **counts, **tails, **stored}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        asked = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
        answer, status = {}, 200
        if self.path.endswith("file_stream"):
            if history := (asked.get("files") or {}).get("wandb-history.jsonl"):
                self.server.runs[self.path.split("/")[-2]][history["offset"] :] = history["content"]
        elif (
            name := re.search(r"\w+ +(\w+)", asked["query"])[1]
        ) == "UpsertBucket" * self.server.refusing:
            status = 403
        else:
            answer = {"data": self.server.query(name, asked.get("variables") or {})}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass
