//! Python, Node and the JVM.

use crate::Work;

#[test]
fn python_makes_a_venv_and_installs_a_local_wheel() {
    const WHEEL: &str = r#"
import zipfile
with zipfile.ZipFile("sample-1.0-py3-none-any.whl", "w") as wheel:
    wheel.writestr("sample.py", "def main(): print(42)")
    for name, text in {
        "METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\nsample = sample:main\n",
        "RECORD": "",
    }.items():
        wheel.writestr("sample-1.0.dist-info/" + name, text)
"#;
    Work {
        tools: &["python3-venv"],
        files: &[("wheel.py", WHEEL)],
        script: "python3 wheel.py; rm wheel.py; python3 -m venv env
            env/bin/pip install -q --no-index --disable-pip-version-check *.whl; env/bin/sample",
        prints: "42",
        ..Work::default()
    }
    .check();
}

#[test]
fn python_pools_start_in_all_three_ways() {
    const POOLS: &str = r#"
import multiprocessing
from multiprocessing import shared_memory
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, [-1, -2])), end=" ")
    memory = shared_memory.SharedMemory(create=True, size=8)
    print(len(memory.buf) >= 8)
    memory.close(), memory.unlink()
"#;
    Work {
        tools: &["python3"],
        files: &[("pools.py", POOLS)],
        script: "python3 pools.py",
        prints: "3 3 3 True",
        shares: true,
        ..Work::default()
    }
    .check();
}

#[test]
fn python_asyncio_and_sqlite() {
    const MAIN: &str = r#"
import asyncio, sqlite3, tempfile

def query():
    with tempfile.TemporaryDirectory() as temp:
        for path in ("data.db", temp + "/data.db"):
            first, second = sqlite3.connect(path), sqlite3.connect(path)
            first.executescript("pragma journal_mode=wal; create table t(x); insert into t values(42); vacuum")
            row = second.execute("select x from t").fetchone()
    return row[0]

async def main():
    child = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)
    (echo, _), answer = await asyncio.gather(child.communicate(b"piped"), asyncio.to_thread(query))
    print(echo.decode(), answer)

asyncio.run(main())
"#;
    Work {
        tools: &["python3"],
        files: &[("main.py", MAIN)],
        script: "python3 main.py",
        prints: "piped 42",
        ..Work::default()
    }
    .check();
}

#[test]
fn a_test_starts_its_own_servers() {
    const TEST: &str = r#"
import http.server, os, socket, threading, unittest, urllib.request

class Servers(unittest.TestCase):
    def test_http(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = urllib.request.urlopen(f"http://localhost:{server.server_port}/page")
        self.assertEqual(page.read(), b"served")

    def test_unix(self):
        path = os.environ["TMPDIR"] + "/socket"
        with socket.create_server(path, family=socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
            client.connect(path)
            client.send(b"hi")
            self.assertEqual(server.accept()[0].recv(2), b"hi")
"#;
    Work {
        tools: &["python3"],
        files: &[("test_servers.py", TEST), ("page", "served")],
        script: "python3 -m unittest; echo passed",
        prints: "passed",
        shares: true,
        listens: true,
    }
    .check();
}

#[test]
fn npm_installs_a_local_package_and_runs_scripts() {
    const MAIN: &str = r#"
        const { execSync, fork } = require("child_process");
        const { Worker } = require("worker_threads");
        if (process.send) process.send(require("six"));
        else fork(__filename).on("message", (six) => {
            const code = `require("worker_threads").parentPort.postMessage(${six} * 7)`;
            new Worker(code, { eval: true }).on("message", (product) =>
                console.log(execSync("cat", { input: `${product}` }).toString()));
        });"#;
    Work {
        tools: &["node", "npm"],
        files: &[
            ("six/package.json", r#"{"name": "six", "version": "1.0.0"}"#),
            ("six/index.js", "module.exports = 6"),
            ("package.json", r#"{"scripts": {"test": "node main.js"}}"#),
            ("main.js", MAIN),
        ],
        script: "tar czf six.tgz six; npm install --offline --no-audit ./six.tgz >&2; npm test -s",
        prints: "42",
        ..Work::default()
    }
    .check();
}

#[test]
fn the_jvm_compiles_and_uses_temp_files_threads_and_children() {
    const MAIN: &str = r#"
        import java.nio.file.*;
        import java.util.stream.IntStream;
        public class Main {
            public static void main(String[] args) throws Exception {
                Path file = Files.createTempFile("sum", null);
                Files.writeString(file, "" + IntStream.range(0, 10).parallel().sum());
                new ProcessBuilder("cat", file.toString()).inheritIO().start().waitFor();
            }
        }"#;
    Work {
        tools: &["java", "javac"],
        files: &[("Main.java", MAIN)],
        script: "javac Main.java; java Main",
        prints: "45",
        ..Work::default()
    }
    .check();
}

#[test]
fn the_jvm_reaches_its_own_server() {
    const MAIN: &str = r#"
        import java.net.*;
        public class Main {
            public static void main(String[] args) throws Exception {
                ServerSocket server = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
                new Socket("127.0.0.1", server.getLocalPort()).getOutputStream().write(42);
                System.out.println(server.accept().getInputStream().read());
            }
        }"#;
    Work {
        tools: &["java", "javac"],
        files: &[("Main.java", MAIN)],
        script: "java Main.java",
        prints: "42",
        shares: true,
        listens: true,
    }
    .check();
}

#[test]
fn node_lists_the_interfaces() {
    Work {
        tools: &["node"],
        script: "node -p 'Object.values(os.networkInterfaces()).flat().some((it) => it.internal)'",
        prints: "true",
        shares: true,
        ..Work::default()
    }
    .check();
}

#[test]
fn python_finds_the_name_of_a_terminal() {
    Work {
        tools: &["python3"],
        script: "python3 -c 'import os; print(os.ttyname(os.openpty()[1])[:5])'",
        prints: "/dev/",
        shares: true,
        ..Work::default()
    }
    .check();
}
