"""A sensor that produces synthetic observations instead of samples, for testing the alarm rules."""

import msgspec

from rotorwatch.models.condition.quality import SignalQuality
from rotorwatch.models.machines.labels import infer_class_meaning
from rotorwatch.service.alarms.observation import ModelPrediction, Observation
from rotorwatch.service.alarms.state import AlarmState
from rotorwatch.service.alarms.transitions import update_alarm_state

BEARING_CLASSES = ("healthy", "inner_race", "outer_race", "ball")


def build_prediction(label, classes=BEARING_CLASSES, confidence=0.97, is_novel=False, model="fault"):
    other_probability = (1 - confidence) / max(1, len(classes) - 1)
    return ModelPrediction(
        model=model,
        version=1,
        class_meanings={name: infer_class_meaning(name) for name in classes},
        uses_order_features=model.startswith("fault"),
        label=label,
        confidence=confidence,
        probabilities={name: confidence if name == label else other_probability for name in classes},
        is_novel=is_novel,
    )


def build_observation(
    timestamp, *predictions, rms=1.0, state="ok", rpm=1800.0, unit="g", zone=None, flat_channels=()
):
    predictions = tuple(
        build_prediction(prediction) if isinstance(prediction, str) else prediction
        for prediction in predictions
    )
    channel_rms = rms if isinstance(rms, tuple) else (rms,)
    quality = SignalQuality(state, channel_rms, 3.5, 3.0, flat_channels)
    return Observation(timestamp, quality, unit, rpm, None, zone, predictions)


class SimulatedSensor:
    def __init__(self, interval=60.0):
        self.alarm_state, self.interval, self.now = AlarmState(), interval, 1.7e9

    def send_captures(self, capture_count, *predictions, **fields):
        """Return the level after each of `capture_count` equal captures. Round-trips the state through JSON."""
        levels = []
        for _ in range(capture_count):
            self.now += self.interval
            observation = build_observation(self.now, *predictions, **fields)
            alarm_state = update_alarm_state(self.alarm_state, observation)
            self.alarm_state = msgspec.json.decode(msgspec.json.encode(alarm_state), type=AlarmState)
            assert self.alarm_state == alarm_state
            levels.append(alarm_state.level)
        return levels


def create_baselined_sensor(*predictions, interval=60.0, **fields):
    """Return a sensor whose baseline is complete."""
    sensor = SimulatedSensor(interval)
    sensor.send_captures(25, *predictions, **fields)
    return sensor
