"""Opening a page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *(
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ),
    "--allow-file-access-from-files",
)


def evaluate(page: Path, expression: str, width: int = 1280):
    """The value of a JavaScript expression about `page`, the loaded document, and `ms`, the time it took.

    Our pages allow no scripts, so the expression runs in a page around it.
    """
    script = f"""
        const frame = document.querySelector("iframe"), start = performance.now();
        frame.onload = () => {{
            const page = frame.contentDocument;
            page.body.getBoundingClientRect();  // waits for the layout
            const ms = performance.now() - start, all = selector => [...page.querySelectorAll(selector)];
            document.querySelector("pre").textContent = JSON.stringify({expression});
        }};
        frame.src = {json.dumps(page.absolute().as_uri())};
    """
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        outer = Path(folder, "outer.html")
        outer.write_text(f"<pre></pre><iframe width={width} height=900></iframe><script>{script}</script>")
        command = [
            CHROMIUM,
            *FLAGS,
            *as_root,
            f"--user-data-dir={folder}/profile",
            "--dump-dom",
            outer.as_uri(),
        ]
        dumped = subprocess.run(
            command, capture_output=True, check=True, timeout=300, encoding="utf-8"
        ).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dumped, re.DOTALL)[1]))
