"""Drives the daemon with python-9p, whose codec is plan9port's. Arguments: socket, folder."""

import sys
import threading

from py9p.client import Client, RemoteError
from py9p.messages import Dir, Qid, Rflush, Tflush, Tread

READ, WRITE, READ_WRITE = 0, 1, 2
socket, folder = sys.argv[1:]
client = Client.connect_unix(socket)
client.negotiate()
client.attach(0)
fids = iter(range(1, 1000))


def opened(path, mode):
    fid = next(fids)
    client.walk(0, fid, path)
    client.open(fid, mode)
    return fid


def drain(fid):
    data = b""
    while piece := client.read(fid, 4096, len(data)):
        data += piece
    client.clunk(fid)
    return data


def rdwr(path, text):
    fid, data = opened(path, READ_WRITE), text.encode()
    for start in range(0, len(data), 4096):
        client.write(fid, data[start : start + 4096], start)
    return drain(fid).decode()


def names(path):
    data, found = drain(opened(path, READ)), []
    while data:
        size = int.from_bytes(data[:2], "little") + 2
        found.append(Dir.from_bytes(data[:size]).name)
        data = data[size:]
    return found


assert client.stat(0).name == "/"
rdwr("session/new", "name=py")
rdwr("session/py/agent/new", f"cwd={folder} name=snake")
assert names("session/py/agent") == ["new", "snake"]

# A read waits on this connection while a turn is asked for on it.
chat, heard = opened("session/py/agent/snake/chat", READ), []
reader = threading.Thread(target=lambda: heard.append(client.read(chat, 3)))
reader.start()
prompt = "日本語 " * 2000 + "end"
assert rdwr("session/py/agent/snake/prompt", prompt) == f"heard {prompt}"
reader.join()
assert heard == ["日".encode()]
assert isinstance(client.rpc(Tflush(oldtag=999)), Rflush)

agent = next(fids)
client.walk(0, agent, "session/py/agent/snake")
ones = 2**32 - 1
untouched = Qid(type=255, vers=ones, path=2**64 - 1)
client.wstat(agent, Dir(2**16 - 1, ones, untouched, ones, ones, ones, 0, name="adder"))
assert client.stat(agent).name == "adder"
client.remove(agent)
try:
    client.rpc(Tread(fid=agent, count=1))
    sys.exit("a removed fid was still known")
except RemoteError as error:
    assert "unknown fid" in str(error)
print(*names("session/py/agent"))
