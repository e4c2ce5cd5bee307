#!/bin/sh
# Makes a CA, a certificate for localhost, and a site with a page, a repository and two packages.
set -eu
key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
# shellcheck disable=SC2086
openssl req -x509 $key -subj /CN=test-ca -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem
# shellcheck disable=SC2086
openssl req -x509 $key -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout site.key -out site.pem \
    -addext subjectAltName=DNS:localhost,DNS:other.example -addext basicConstraints=CA:FALSE

mkdir -p site/simple/demo source wheel/demo-1.0.dist-info package
printf served > site/page

printf cloned > source/file
git -C source init
git -C source add file
git -C source -c user.name=test -c user.email=test@example.com commit -m first
git clone --bare source site/repo.git
git -C site/repo.git update-server-info

info=wheel/demo-1.0.dist-info
echo 'print("installed")' > wheel/demo.py
printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' > $info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
: > $info/RECORD
python3 -m zipfile -c site/simple/demo/demo-1.0-py3-none-any.whl wheel/*

echo '{"name": "demo", "version": "1.0.0"}' > package/package.json
echo 'console.log("required")' > package/index.js
tar -czf site/demo.tgz package
