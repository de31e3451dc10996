"""Model classes: a representation φ̂ and a transition model fitted by maximum likelihood."""
