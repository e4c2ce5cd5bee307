"""Prints what each of many calls does, so that a brokered run can be compared with a bare one."""

import ctypes
import errno
import fcntl
import os
import signal
import stat
import subprocess
import threading
from collections.abc import Callable


def show(name: str, act: Callable[[], object]) -> None:
    try:
        print(name, act())
    except OSError as error:
        print(name, errno.errorcode[error.errno or 0])


def opened(path: str, flags: int, start: int | None = None) -> tuple[str, int, bool]:
    fd = os.open(path, flags, 0o666, dir_fd=start)
    kept = os.O_ACCMODE | os.O_APPEND | os.O_NONBLOCK
    return oct(os.fstat(fd).st_mode), fcntl.fcntl(fd, fcntl.F_GETFL) & kept, os.get_inheritable(fd)


def from_a_thread(act: Callable[[], object]) -> None:
    thread = threading.Thread(target=show, args=("thread", act))
    thread.start()
    thread.join()


def with_its_own_context() -> object:
    """This thread's directory, umask and descriptors are not those of its process."""
    clone_fs, clone_files = 0x200, 0x400
    libc.unshare(clone_fs | clone_files)
    os.umask(0o002)
    os.mkdir("own")
    os.chdir("own")
    os.dup2(os.open("file", WRITE, 0o666), fd)
    os.utime(fd, (8, 9))
    return oct(os.stat("file").st_mode), os.stat("file").st_mtime


def signalled(send: Callable[[int], object]) -> int:
    child = subprocess.Popen(["sleep", "20"], process_group=0)
    send(child.pid)
    return child.wait()


WRITE = os.O_WRONLY | os.O_CREAT
libc = ctypes.CDLL(None, use_errno=True)
os.umask(0o027)
show("mkdir", lambda: (os.mkdir("d/"), os.mkdir("d/e", 0o705), oct(os.stat("d/e").st_mode)))
show("mkdir again", lambda: os.mkdir("d"))
show("mkdir dot", lambda: os.mkdir("d/."))
show("create", lambda: opened("f", WRITE))
show("exclusive", lambda: opened("f", WRITE | os.O_EXCL))
show("append", lambda: opened("./d/../f", os.O_RDWR | os.O_APPEND))
show("nonblocking", lambda: opened("f", os.O_WRONLY | os.O_NONBLOCK))
show("missing", lambda: opened("nothing", os.O_WRONLY))
show("no parent", lambda: opened("nothing/f", WRITE))
show("file as parent", lambda: opened("f/g", WRITE))
show("directory", lambda: opened("d", os.O_WRONLY))
show("slash", lambda: opened("d/", WRITE))
show("long name", lambda: opened("n" * 256, WRITE))
show("odd name", lambda: opened("a\nb \udcff (deleted)", WRITE))
show(
    "symlink",
    lambda: (os.symlink("d/e", "l"), os.symlink("new", "dangling"), os.symlink("loop", "loop")),
)
show("through a link", lambda: (opened("l/../g", WRITE), sorted(os.listdir("d"))))
show("dangling", lambda: (opened("dangling", WRITE), os.path.exists("new")))
show("nofollow", lambda: opened("dangling", WRITE | os.O_NOFOLLOW))
show("loop", lambda: opened("loop", WRITE))
start = os.open("d", os.O_RDONLY)
show("from a descriptor", lambda: opened("h", WRITE, start))
show("through /proc", lambda: opened(f"/proc/self/fd/{start}/i", WRITE))
show("through cwd", lambda: opened("/proc/self/cwd/j", WRITE))
from_a_thread(lambda: opened(f"/proc/thread-self/fd/{start}/k", WRITE))
fd = os.open("f", os.O_RDWR)
show("reopen", lambda: opened(f"/dev/fd/{fd}", os.O_WRONLY))
show("pipe", lambda: opened(f"/dev/fd/{os.pipe()[1]}", os.O_WRONLY))
show("truncate", lambda: (os.truncate("f", 9), os.ftruncate(fd, 7), os.path.getsize("f")))
show("read-only truncate", lambda: (opened("f", os.O_RDONLY | os.O_TRUNC), os.path.getsize("f")))
show("truncate a directory", lambda: os.truncate("d", 0))
show("chmod", lambda: (os.chmod("dangling", 0o611), oct(os.stat("new").st_mode)))
show("fchmod", lambda: (os.fchmod(fd, 0o755), oct(os.stat("f").st_mode)))
show("chmod missing", lambda: os.chmod("nothing", 0))
show("chmod slash", lambda: (os.chmod("l/", 0o700), oct(os.stat("d/e").st_mode)))
show("chmod here", lambda: os.chmod(".", 0o755))
show("chown", lambda: (os.chown("f", -1, os.getgid()), os.lchown("loop", os.getuid(), -1)))
show("utime", lambda: (os.utime("f", ns=(1, 2_000_000_003)), os.stat("f").st_mtime_ns))
show("futime", lambda: (os.utime(fd, (4, 5)), os.stat("f").st_mtime))
show("now", lambda: (os.utime("f"), os.stat("f").st_mtime > 5))
show("lutime", lambda: (os.utime("l", (6, 7), follow_symlinks=False), os.lstat("l").st_mtime))
show("xattr", lambda: (os.setxattr("f", "user.a", b"1"), os.getxattr("f", "user.a")))
show("xattr again", lambda: os.setxattr(fd, "user.a", b"", os.XATTR_CREATE))
show("no xattr", lambda: (os.removexattr("f", "user.a"), os.listxattr("f")))
show("link", lambda: (os.link("f", "d/e/f"), os.stat("f").st_nlink))
show(
    "link a link", lambda: (os.link("loop", "d/loop", follow_symlinks=False), os.readlink("d/loop"))
)
show("link onto", lambda: os.link("f", "new"))
show("rename", lambda: (os.rename("d/e/", "e/"), os.rename("new", "e/f"), os.listdir("e")))
show("rename missing", lambda: os.rename("nothing", "x"))
show("rename into itself", lambda: os.rename("e", "e/x"))
show("exchange", lambda: (libc.renameat2(-100, b"f", -100, b"e", 2), os.path.isdir("f")))
show("rmdir full", lambda: os.rmdir("d"))
show("unlink a directory", lambda: os.unlink("d"))
show("unlink", lambda: (os.unlink("e"), os.fchmod(fd, 0o600), os.path.exists("e")))
show("fifo", lambda: (os.mkfifo("p"), stat.S_ISFIFO(os.stat("p").st_mode)))
show("no reader", lambda: opened("p", os.O_WRONLY | os.O_NONBLOCK))
show("late reader", lambda: subprocess.getoutput("(sleep 0.1; touch t; cat p) & echo x > p; wait"))
show("late writer", lambda: subprocess.getoutput("(sleep 0.1; touch u; echo y > p) & cat p; wait"))
from_a_thread(with_its_own_context)
show("context", lambda: (os.umask(0o077), opened("private", WRITE), os.listdir("own")))
show("bad address", lambda: (libc.mkdir(8, 0), libc.chmod(8, 0), ctypes.get_errno()))
show("undumpable", lambda: (libc.prctl(4, 0), opened("v", WRITE)))
show("kill", lambda: signalled(lambda pid: os.kill(pid, signal.SIGTERM)))
show("killpg", lambda: signalled(lambda pid: os.killpg(pid, signal.SIGKILL)))
show("pidfd", lambda: signalled(lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), 10)))
from_a_thread(lambda: os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0)))
show("all", lambda: sorted(os.listdir(".")))
