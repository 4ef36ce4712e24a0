import json
import math
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rotorwatch.models.errors import SignalError
from rotorwatch.models.machines.bearings import BEARING_CATALOG, FaultOrders, parse_bearing

GEOMETRY = {"elements": 9, "element_diameter": 7.94, "pitch_diameter": 39.04}


@pytest.mark.parametrize(
    ("name", "expected_orders"),
    [
        ("6205", FaultOrders(bpfi=5.4152, bpfo=3.5848, bsf=2.3567, ftf=0.3983)),
        ("6203", FaultOrders(bpfi=4.9469, bpfo=3.0530, bsf=1.9937, ftf=0.3817)),
    ],
)
def test_catalog_orders_match_cwru_published_values(name, expected_orders):
    assert asdict(parse_bearing(name)) == pytest.approx(asdict(expected_orders), rel=3e-4)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("SKF 6205-2RS", "6205"),
        ("6205-2RS JEM", "6205"),
        ("fag 6205.2zr.c3", "6205"),
        (" 6205-2RSH/C3 ", "6205"),
        ("NSK 6203ZZ", "6203"),
        ("LDK UER204", "UER204"),
        ("Rexnord ZA-2115", "ZA2115"),
        ("MB ER-16K", "ER16K"),
    ],
)
def test_parse_bearing_common_spellings_resolve_to_catalog_entry(spelling, name):
    assert parse_bearing(spelling) == BEARING_CATALOG[name].compute_fault_orders()


@pytest.mark.parametrize("name", ["62052", "NU6205", "6205X", "16205", "", "SKF", "6399"])
def test_parse_bearing_unknown_name_error_lists_alternative_formats(name):
    with pytest.raises(SignalError, match=r"Unknown bearing.*pitch_diameter.*bpfi"):
        parse_bearing(name)


def test_parse_bearing_contact_angle_affects_orders():
    orders = parse_bearing({"elements": 10, "element_diameter": 1, "pitch_diameter": 5, "contact_angle": 60})
    assert asdict(orders) == pytest.approx({"bpfi": 5.5, "bpfo": 4.5, "bsf": 2.475, "ftf": 0.45})


def test_parse_bearing_race_orders_derive_bsf_and_ftf():
    orders = parse_bearing({"bpfi": 5.4152, "bpfo": 3.5848})
    assert (orders.bsf, orders.ftf) == pytest.approx((2.3567, 0.3983), rel=1e-3)


def test_parse_bearing_text_form_equals_mapping_form():
    assert parse_bearing(" BPFI=5.415, bpfo = 3.585") == parse_bearing({"bpfi": 5.415, "bpfo": 3.585})
    assert parse_bearing(json.dumps(GEOMETRY)) == parse_bearing(GEOMETRY)
    assert parse_bearing("elements=9,element_diameter=7.94,pitch_diameter=39.04") == parse_bearing(GEOMETRY)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ({}, "must be a name"),
        ({"bpfi": 5.4}, "lacks bpfo"),
        ({"elements": 9}, "lacks element_diameter and pitch_diameter"),
        ({"bpfi": 5.4, "bpfo": 3.6, "elements": 9}, "'elements'"),
        ({**GEOMETRY, "balls": 9}, "'balls'"),
        ({"bpfi": math.nan, "bpfo": 3.6}, "bpfi is nan"),
        ({"bpfi": 5.4, "bpfo": -3.6}, "bpfo is -3.6"),
        ({"bpfi": True, "bpfo": 3.6}, "bpfi is True"),
        ({"bpfi": 3.585, "bpfo": 5.415}, "Swap"),
        ({"bpfi": 162.2, "bpfo": 107.4}, "not in Hz"),
        ({"bpfi": 27.1, "bpfo": 17.9}, "not in Hz"),
        ({"bpfi": 0, "bpfo": 0}, "No bearing"),
        ({"bpfi": 7, "bpfo": 7}, "Add bsf"),
        ({"bpfi": 5.415, "bpfo": 3.585, "bsf": 4.7135}, "half of the ball defect"),
        ({"bpfi": 5.415, "bpfo": 3.585, "ftf": 11.9}, "ftf is 11.9"),
        ({**GEOMETRY, "elements": 9.5}, "elements is 9.5"),
        ({**GEOMETRY, "elements": 30}, "do not fit"),
        ({**GEOMETRY, "pitch_diameter": 1.537}, "same unit"),
        ({**GEOMETRY, "element_diameter": 0.3126}, "same unit"),
        ({**GEOMETRY, "contact_angle": 120}, "degrees"),
        ("bpfi=5.4,bpfo", "cannot be read"),
        ("bpfi=5.4,bpfi=5.5,bpfo=3.6", "twice"),
        ('{"bpfi": "5.4", "bpfo": 3.6}', "finite, positive number"),
        ("{bpfi: 5.4}", "cannot be read"),
        ("[{}]", "must be a name"),
        ("6205" * 200, "characters long"),
    ],
)
def test_parse_bearing_invalid_description_error_names_cause(description, cause):
    with pytest.raises(SignalError, match=cause):
        parse_bearing(description)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(3, 80), st.floats(0.005, 0.9), st.floats(0, 90))
def test_parse_bearing_accepted_geometry_round_trips(element_count, diameter_ratio, contact_angle):
    geometry = {
        "elements": element_count,
        "element_diameter": diameter_ratio,
        "pitch_diameter": 1,
        "contact_angle": contact_angle,
    }
    try:
        orders = parse_bearing(geometry)
    except SignalError:
        return
    assert parse_bearing(asdict(orders)) == orders


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries({"bpfi": st.floats(1, 45), "bpfo": st.floats(1, 45)}, optional={"bsf": st.floats()})
)
def test_parse_bearing_accepted_orders_round_trip(values):
    try:
        orders = parse_bearing(values)
    except SignalError:
        return
    assert parse_bearing(asdict(orders)) == orders
