"""What every layer needs: errors, progress, safe writes, storage, settings and registries."""
