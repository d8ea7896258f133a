"""`beatblind audit`: measuring a text, with nothing promoted and no look spent."""
