import pytest

from rotorwatch.models.machines.labels import ClassMeaning, ClassOverride, resolve_class_meaning


@pytest.mark.parametrize(
    ("label", "override", "expected"),
    [
        ("idle", None, ClassMeaning(False, False, "moderate")),
        ("idle", ClassOverride(), ClassMeaning(False, False, "moderate")),
        ("idle", ClassOverride(is_healthy=True), ClassMeaning(True, False, "moderate")),
        ("outer_station", ClassOverride(is_healthy=True), ClassMeaning(True, False, "moderate")),
        ("normal", ClassOverride(is_healthy=False), ClassMeaning(False, True, "moderate")),
        ("normal", ClassOverride(severity="severe"), ClassMeaning(True, False, "severe")),
        ("stage_4", ClassOverride(severity="severe"), ClassMeaning(False, True, "severe")),
        ("severe_wear", ClassOverride(severity="slight"), ClassMeaning(False, True, "slight")),
        ("early_stage", ClassOverride(is_healthy=False), ClassMeaning(False, True, "slight")),
    ],
)
def test_resolve_class_meaning_override_takes_precedence_over_label_words(label, override, expected):
    assert resolve_class_meaning(label, override) == expected
