"""The spline grid shared by all KAN units: cubic B-splines over 5 equal intervals of [-1, 1].

The knots extend three intervals past each end, so basis j has a support of width 4 x KNOT_SPACING around
FIRST_CENTER + j x KNOT_SPACING. At d knot spacings from its center, its value is (max(2 - d, 0)^3 - 4 max(1 -
d, 0)^3) / 6.
"""

INTERVAL_COUNT = 5
BASIS_COUNT = INTERVAL_COUNT + 3
KNOT_SPACING = 2 / INTERVAL_COUNT
FIRST_CENTER = -1 - KNOT_SPACING
TERM_COUNT = 1 + BASIS_COUNT
"""The weighted terms of one unit: SiLU(x), then each basis."""
