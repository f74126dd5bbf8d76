"""What both kinds of evidence rest on: settings, the plan, prompts, controls, drift, and when an effect stands."""
