# python/tests/test_cpp_examples.py kills it, resumes it and plots its checkpoint.
executable('disk', 'disk.cpp', dependencies: nestbuf_dep)
