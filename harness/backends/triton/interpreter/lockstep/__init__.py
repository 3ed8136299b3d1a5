"""Runs many programs of a launch at once, along a leading axis of every value.

That gives the same bits as running them one at a time, in any order, as long as no program touches an element
that another stores. `claims` watches for that. Where it happens, or anything else is unusual, the stores are
taken back and the launch runs one program at a time, which alone reports races and faults.
"""
