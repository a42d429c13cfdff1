"""Turns that take more than one request. This is the only state that the bridge keeps.

turns                    the way in: run, get_reply, resume
job, detached, records   a pending turn: its task, its handle, and what is stored of it
paused, approvals, marks a paused turn: what travels in its token, and whether that is spent
shelf, redis, sealing   storage in this process and in Redis, and its encryption
"""
