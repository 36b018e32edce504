"""Prints as JSON what each file is in the tar on standard input. With `--oci FILE`, the tar is the
one layer of that OCI archive."""
import hashlib
import json
import os
import sys
import tarfile


def only_layer(path):
    archive = tarfile.open(path)

    def blob(descriptor):
        return archive.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))

    [manifest] = json.load(archive.extractfile("index.json"))["manifests"]
    [layer] = json.load(blob(manifest))["layers"]
    return blob(layer)


files = {}
source = only_layer(sys.argv[2]) if sys.argv[1:2] == ["--oci"] else sys.stdin.buffer
with tarfile.open(fileobj=source, mode="r|*", bufsize=1 << 16) as tar:
    for entry in tar:
        path = os.path.normpath("/" + entry.name)
        if entry.islnk():
            files[path] = files[os.path.normpath("/" + entry.linkname)]
            continue
        if entry.isfile():
            what = "file " + hashlib.sha256(tar.extractfile(entry).read()).hexdigest()[:16]
        elif entry.issym():
            what = "link to " + entry.linkname
        else:
            what = "folder" if entry.isdir() else "type " + entry.type.decode()
        files[path] = f"{entry.mode & 0o7777:o} {entry.uid}:{entry.gid} {what}"
json.dump(files, sys.stdout)
