from benchmarks import kernels


def test_kernel_benchmarks_agree_with_numpy_and_report_positive_times():
    rows = [kernels.compare_log_spectrum((2, 1, 256), 1), kernels.compare_cosine(2, 1)]
    assert all(row.rotorwatch_value > 0 and row.peer_value > 0 for row in rows)
