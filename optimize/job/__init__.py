"""What every command shares, and the main job."""
