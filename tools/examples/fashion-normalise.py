#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""The second stage again, in Python: it turns bytes into floats from 0 to 1 for the classifier."""
import numpy as np

import npuq


def main() -> None:
    with npuq.Group() as group:
        raw, normalised = group.queue("raw"), group.queue("normalised")
        run = group.run("preprocess", {"normalise": "RealDiv"})
        for image in raw:
            result = group.alloc(image.array.shape, np.float32)
            result.copy_flow_from(image)
            run.step = image.transaction_id - 1
            with run.op("normalise", [image], [result]):
                np.divide(image.array, np.float32(255), out=result.array)
            normalised.send(result)
        normalised.send_eos()


if __name__ == "__main__":
    main()
