# learner.py starts it, and python/tests/test_cpp_examples.py runs the two.
executable('simulator', 'simulator.cpp', dependencies: nestbuf_dep)
