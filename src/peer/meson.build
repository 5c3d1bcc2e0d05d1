peer_sources = files()
