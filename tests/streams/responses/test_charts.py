from rotorwatch.models.orders.evidence import analyze_best_window, build_evidence
from rotorwatch.replay.simulator import sample_machine, simulate_capture
from rotorwatch.streams.responses.charts import build_charts


def test_markers_show_only_detections_in_plotted_band():
    other_band_count = 0
    for seed in range(12):
        signal = simulate_capture(sample_machine(seed), "inner_race", 0.8, seed=seed)
        charts, faults = build_charts(signal), build_evidence(analyze_best_window(signal)).faults
        for fault in faults:
            markers = [marker for marker in charts.markers if marker.fault == fault.fault]
            if fault.band == faults[0].band:
                assert sum(marker.found for marker in markers) == fault.lines_found
                continue
            other_band_count += fault.lines_found
            assert [(marker.hertz, marker.found) for marker in markers] == [
                (line.expected_hz, False) for line in fault.lines
            ]
    assert other_band_count
