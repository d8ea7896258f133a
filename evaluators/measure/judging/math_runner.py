"""Compares mathematical answers, line by line.

Each line of input is `[key, reply]` in JSON, both in LaTeX. Each line of output is `true`, `false`,
or `null` if time ran out.

It is a script, and imports no package. math-verify ends a long comparison by a signal, which needs
a main thread.
"""

import json
import logging
import sys


def main() -> None:
    report, sys.stdout = sys.stdout, sys.stderr  # the parser prints
    logging.disable()
    from math_verify import LatexExtractionConfig, parse, verify
    from math_verify.errors import TimeoutException

    seconds = int(sys.argv[1])
    print("ready", file=report, flush=True)
    for line in sys.stdin:
        try:
            key, reply = (
                parse(
                    f"\\boxed{{{expression}}}",
                    [LatexExtractionConfig()],
                    parsing_timeout=seconds,
                    raise_on_error=True,
                )
                for expression in json.loads(line)
            )
            verdict = bool(verify(key, reply, timeout_seconds=seconds, raise_on_error=True))
        except TimeoutException:
            verdict = None
        except Exception:  # noqa: BLE001 - SymPy raises anything for what it cannot compare
            verdict = False
        print(json.dumps(verdict), file=report, flush=True)


if __name__ == "__main__":
    main()
