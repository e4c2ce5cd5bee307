"""Serves two packages, `old` and `new`, to four package managers. Prints its port."""

import functools
import hashlib
import http.server
import io
import json
import pathlib
import sys
import tarfile
import zipfile


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()


root = pathlib.Path(sys.argv[1])
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=root))
site = f"http://127.0.0.1:{server.server_port}"


def put(path, content):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def tar(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


put("cargo/config.json", json.dumps({"dl": site + "/cargo/{crate}.crate"}))
for name in ["old", "new"]:
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"'
    crate = tar({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": ""})
    put(f"cargo/{name}.crate", crate)
    digest = hashlib.sha256(crate).hexdigest()
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    put(f"cargo/3/{name[0]}/{name}", json.dumps(entry))

    module = f"example.com/{name}"
    sources = {"go.mod": f"module {module}\n", "a.go": f"package {name}\n"}
    put(f"go/{module}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
    put(f"go/{module}/@v/v1.0.0.mod", sources["go.mod"])
    sources = {f"{module}@v1.0.0/{file}": text for file, text in sources.items()}
    put(f"go/{module}/@v/v1.0.0.zip", zipped(sources))

    package = {"name": name, "version": "1.0.0"}
    tarball = tar({"package/package.json": json.dumps(package)})
    put(f"npm/{name}.tgz", tarball)
    dist = {"tarball": f"{site}/npm/{name}.tgz", "shasum": hashlib.sha1(tarball).hexdigest()}
    versions = {"1.0.0": {**package, "dist": dist}}
    put(
        f"npm/{name}",
        json.dumps({**package, "dist-tags": {"latest": "1.0.0"}, "versions": versions}),
    )

    wheel, info = f"{name}-1.0.0-py3-none-any.whl", f"{name}-1.0.0.dist-info"
    files = {
        f"{name}.py": "def main(): pass",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    put(f"python/{name}/{wheel}", zipped(files))
    put(f"python/{name}/index.html", f'<a href="{wheel}">{wheel}</a>')

print(server.server_port, flush=True)
server.serve_forever()
