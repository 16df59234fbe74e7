# learner.py starts it, and python/tests/test_message_example.py runs the two.
executable('simulator', 'simulator.cpp', dependencies: nestbuf_dep)
