"""The peer servers, each written as its framework's documentation recommends.

python -m benchmarks.peer_servers fastapi|litserve MODEL_FILE PORT
"""

import sys
from pathlib import Path

import numpy as np

from rotorwatch.models.inference.loading import load_model
from rotorwatch.models.methods.registry import create_learner


def _build_response(classes, probabilities):
    best_index = int(probabilities.argmax())
    return {
        "label": classes[best_index],
        "probabilities": dict(zip(classes, probabilities.tolist(), strict=True)),
    }


def _center_window(samples):
    window = np.asarray(samples, dtype=np.float32)[None]
    return window - window.mean()


def serve_with_fastapi(model, port):
    """Serve with a pydantic body, and one call per request to the model on convkan's layer."""
    import torch
    import uvicorn
    from fastapi import FastAPI, Request
    from pydantic import BaseModel

    from benchmarks.peer import PeerClassifier

    torch.set_num_threads(1)
    classifier, app = PeerClassifier(model.state, (1, model.spec.window)), FastAPI()

    class Capture(BaseModel):
        samples: list[float]
        sample_rate: float

    @app.post("/json")
    async def diagnose_json(capture: Capture):
        return _build_response(model.classes, classifier(_center_window(capture.samples)[None])[0])

    @app.post("/binary")
    async def diagnose_binary(request: Request):
        return _build_response(
            model.classes, classifier(_center_window(np.frombuffer(await request.body(), "<f4"))[None])[0]
        )

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning")


if sys.argv[1:2] == ["litserve"]:
    # Its worker process finds the class by importing this module again.
    import litserve

    class BatchedLitApi(litserve.LitAPI):
        """LitServe's batching around rotorwatch's CPU classifier."""

        def setup(self, device):
            self.model = load_model(Path(sys.argv[2]).read_bytes())
            self.classifier = create_learner(self.model.spec).build_classifier(
                self.model.state, len(self.model.classes)
            )

        def decode_request(self, request):
            return _center_window(request["samples"])

        def batch(self, inputs):
            return np.stack(inputs)

        def predict(self, inputs):
            return self.classifier(inputs)

        def encode_response(self, output):
            return _build_response(self.model.classes, output)


def serve_with_litserve(port):
    api = BatchedLitApi(max_batch_size=32, batch_timeout=0.002, api_path="/json")
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=1)
    server.run(host="127.0.0.1", port=port, log_level="warning", generate_client_file=False)


if __name__ == "__main__":
    framework, path, port = sys.argv[1:]
    if framework == "litserve":
        serve_with_litserve(int(port))
    else:
        serve_with_fastapi(load_model(Path(path).read_bytes()), int(port))
