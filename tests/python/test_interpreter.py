"""Signals and interpreter exit. Each script runs in a process of its own, and a hang fails by the timeout."""

import subprocess
import sys
import textwrap

import pytest

TIMEOUT_SECONDS = 120
PRELUDE = '''
import os, signal, threading, time
import numpy as np
import shapejit
from shapejit import ops

def compile_sum_of_sines(count, **options):
    return shapejit.compile(f"""HloModule m
        add {{ a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }}
        ENTRY e {{
          x = f32[{count}] iota(), iota_dimension=0
          sines = f32[{count}] sine(x)
          zero = f32[] constant(0)
          ROOT y = f32[] reduce(sines, zero), dimensions={{0}}, to_apply=add
        }}""", **options)

def build_long_module(step_count):
    lines = ["v0 = f32[64] parameter(0)", "zero = f32[] constant(0)"]
    lines += [f"v{i + 1} = f32[64] reduce-window(v{i}, zero), window={{size=3 pad=1_1}}, to_apply=add"
              for i in range(step_count)]
    add = "add { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }"
    return f"HloModule m {add} ENTRY e {{ {' '.join(lines[:-1])} ROOT {lines[-1]} }}"

def assert_interrupted(call):
    """The handler raises at its second call. Python itself would call it only once, after `call` has returned."""
    call_count = 0
    def handle_alarm(*_):
        nonlocal call_count
        call_count += 1
        if call_count == 2:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    signal.signal(signal.SIGALRM, handle_alarm)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        call()
    except KeyboardInterrupt:
        return
    os._exit(1)
'''


def run_script(script):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    process = subprocess.run(command, timeout=TIMEOUT_SECONDS, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_kernel_that_would_run_for_hours(threads):
    run_script(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        urgent_signals = []
        signal.signal(signal.SIGURG, lambda *_: urgent_signals.append(None))
        endless = compile_sum_of_sines(2**46, threads={threads})
        for _ in range(2):
            try:
                threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
                endless()
                os._exit(1)
            except KeyboardInterrupt:
                assert ops.sum(np.ones(2**22)) == 2**22
        urgent_signals.clear()
        signal.raise_signal(signal.SIGURG)
        assert len(urgent_signals) == 1
    """)


def test_a_signal_stops_a_compile_and_the_reference():
    run_script("""
        text = build_long_module(500_000)
        assert_interrupted(lambda: shapejit.compile(text, cache=False))
        ops.configure(target="reference")
        x = np.ones(2**22, np.float32)
        assert_interrupted(lambda: ops.rolling_sum(x, 2**21))
    """)


def test_a_signal_stops_a_run_in_a_child_forked_by_another_thread():
    run_script("""
        import warnings
        warnings.simplefilter("ignore")
        endless, statuses = compile_sum_of_sines(2**46), []
        def fork_child():
            if (child := os.fork()) == 0:
                assert_interrupted(endless)
                os._exit(0)
            statuses.append(os.waitpid(child, 0)[1])
        thread = threading.Thread(target=fork_child)
        thread.start()
        thread.join()
        assert statuses == [0]
    """)


def test_a_handler_that_returns_changes_no_result():
    run_script("""
        total, sums = compile_sum_of_sines(2**28), []
        expected = total()
        signal.signal(signal.SIGALRM, lambda *_: sums.append(ops.sum(np.ones(100_000))))
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        results = []
        while len(sums) < 5:
            results.append(total())
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert all(result.tobytes() == expected.tobytes() for result in results) and set(sums) == {100_000}
    """)


@pytest.mark.parametrize(
    "call",
    [
        "ops.sum(x)",
        "ops.sum(x.astype('>f4'))",
        "ops.cumsum(x, out=np.empty(2 * x.size, 'f4')[::2])",
        "ops.sum(SlowProducer())",
        "shapejit.compile(build_long_module(200), cache=False)",
        "compile_sum_of_sines(2**46)()",
        "shapejit.tune(build_long_module(1), cache=False, evaluations=3)",
    ],
)
def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_call(call):
    run_script(f"""
        class SlowProducer:
            __dlpack__ = staticmethod(lambda **options: time.sleep(0.001) or x.__dlpack__(**options))
            __dlpack_device__ = staticmethod(lambda: (1, 0))

        def call_forever():
            while True:
                {call}

        x = np.ones(100_000, np.float32)
        for _ in range(2):
            threading.Thread(target=call_forever, daemon=True).start()
        time.sleep(0.2)
    """)
