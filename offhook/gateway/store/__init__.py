"""Everything that is stored in Redis. Every key starts with `offhook:`."""
