"""`offhook loadtest calls`: a simulated call centre."""
