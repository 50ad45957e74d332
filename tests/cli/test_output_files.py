"""Where the command's outputs go, and what a failure or a signal leaves behind."""

import io
import os
import re
import resource
import select
import signal
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from test_command import COMMAND, shapejit

ELEMENT_COUNT = 100_000  # More bytes than a pipe holds.


def write_module(result_count):
    shapes, operands = ", ".join([f"s32[{ELEMENT_COUNT}]"] * result_count), ", ".join(["x"] * result_count)
    Path("m.hlo").write_text(
        f"ENTRY e {{ x = s32[{ELEMENT_COUNT}] iota(), iota_dimension=0 ROOT t = ({shapes}) tuple({operands}) }}"
    )


def run_redirected(file, *arguments):
    return subprocess.run([COMMAND, *arguments], stdout=file, stderr=subprocess.PIPE, text=True, timeout=60)


def assert_next_array_is_the_result(file):
    np.testing.assert_array_equal(np.load(file), np.arange(ELEMENT_COUNT))


@pytest.fixture(autouse=True)
def use_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", str(tmp_path / "cache"))
    write_module(1)


@pytest.mark.parametrize("mode", ["wb", "ab"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/proc/thread-self/fd/1", "link"])
def test_a_descriptor_is_written_at_its_offset(path, mode):
    Path("link").symlink_to("/dev/stdout")
    write_module(2)
    with open("log", mode, buffering=0) as log:
        log.write(b"before")
        assert run_redirected(log, "run", "m.hlo", "-o", path, "-o", path).returncode == 0
        log.write(b"after")
    contents = io.BytesIO(Path("log").read_bytes())
    assert contents.read(6) == b"before"
    assert_next_array_is_the_result(contents)
    assert_next_array_is_the_result(contents)
    assert contents.read() == b"after"


def test_the_descriptor_of_another_process_is_appended_to():
    with open("log", "wb", buffering=0) as log:
        log.write(b"before")
        shapejit("run", "m.hlo", "-o", f"/proc/{os.getpid()}/fd/{log.fileno()}")
    assert Path("log").read_bytes().startswith(b"before\x93NUMPY")


def test_a_non_blocking_pipe_gets_the_whole_result():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen([COMMAND, "run", "m.hlo", "-o", "/dev/stdout"], stdout=writer), open(reader, "rb") as pipe:
        os.close(writer)
        assert_next_array_is_the_result(io.BytesIO(pipe.read()))


@pytest.mark.parametrize("path", ["/dev/fd/3", "/dev/stdin"])
def test_a_descriptor_that_is_not_open_for_writing_is_rejected(path):
    write_module(2)
    Path("input").write_text("kept")
    with open("input") as file:
        message = shapejit("run", "m.hlo", "-o", "y.npy", "-o", path, status=1, stdin=file).stderr
    assert message == f"cannot write {path}: Bad file descriptor\n"
    assert Path("input").read_text() == "kept"
    assert not Path("y.npy").exists()


def test_an_output_may_not_replace_the_file_behind_another():
    write_module(2)
    with open("y.npy", "wb") as file:
        process = run_redirected(file, "run", "m.hlo", "-o", "/dev/stdout", "-o", "y.npy")
    assert (process.returncode, process.stderr) == (1, "y.npy: this command already reads or writes that file\n")


def test_tuning_results_follow_the_summary_in_a_redirected_file():
    Path("log").write_text("before\n")
    with open("log", "a") as log:
        run_redirected(log, "tune", "m.hlo", "--evaluations=1", "--results=/dev/stdout", "--report=/dev/stdout")
    assert re.match(r'before\nKERNEL .*\n\{"schema_version".*Convergence', Path("log").read_text(), re.DOTALL)


def test_a_chain_of_dangling_links_is_followed():
    Path("outputs").mkdir()
    Path("first").symlink_to("outputs/second")
    Path("outputs/second").symlink_to("y.npy")
    shapejit("run", "m.hlo", "-o", "first")
    assert Path("first").is_symlink()
    assert_next_array_is_the_result("outputs/y.npy")


@pytest.mark.parametrize(
    ("target", "cause"), [("link", "Too many levels"), ("absent/y.npy", "No such file"), ("y.npy", "already reads")]
)
def test_an_unusable_link_is_rejected_and_kept(target, cause):
    write_module(2)
    Path("link").symlink_to(target)
    assert cause in shapejit("run", "m.hlo", "-o", "y.npy", "-o", "link", status=1).stderr
    assert sorted(os.listdir()) == ["link", "m.hlo"]


@pytest.mark.parametrize(
    ("signal_number", "file_count"),
    # 30 files exceed the limit on descriptors, so they need temporary names.
    [(signal.SIGINT, 1), (signal.SIGKILL, 1), (signal.SIGINT, 30), (signal.SIGTERM, 30), (signal.SIGPIPE, 30)],
)
def test_a_signal_leaves_no_partial_file(signal_number, file_count):
    def prepare_child():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))

    write_module(file_count + 1)
    Path("outputs").mkdir()
    if signal_number == signal.SIGKILL:
        try:
            os.close(os.open("outputs", os.O_TMPFILE | os.O_WRONLY))
        except OSError:
            pytest.skip("the file system lacks O_TMPFILE")
    outputs = [f"--output=outputs/{index}.npy" for index in range(file_count)]
    # The last output is a pipe that nothing drains, which blocks the command before it publishes the others.
    command = [COMMAND, "run", "m.hlo", *outputs, "--output=/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=prepare_child) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        process.send_signal(signal_number)
        assert process.wait(60) == -signal_number
    assert os.listdir("outputs") == []


@pytest.mark.parametrize("member_name", ["thesis.txt", "format"])
def test_export_keeps_an_archive_that_is_not_a_bundle(member_name):
    with tarfile.open("backup.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo(member_name))
    contents = Path("backup.tar.gz").read_bytes()
    assert "not a bundle" in shapejit("cache", "export", "backup.tar.gz", status=1).stderr
    assert Path("backup.tar.gz").read_bytes() == contents


def test_export_to_standard_output_reports_on_standard_error():
    shapejit("cache", "warm", "m.hlo")
    Path("expected.tar.gz").touch()
    shapejit("cache", "export", "expected.tar.gz")
    with open("actual.tar.gz", "wb") as file:
        assert run_redirected(file, "cache", "export", "/dev/stdout").stderr.startswith("exported ")
    assert Path("actual.tar.gz").read_bytes() == Path("expected.tar.gz").read_bytes()
