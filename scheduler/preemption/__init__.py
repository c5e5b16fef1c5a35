"""The one search for victims, for pods and gangs, and for berth's policies and users'. Private."""
