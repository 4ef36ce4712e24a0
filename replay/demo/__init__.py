"""The simulated plant and the scenario of `rotorwatch demo`."""
