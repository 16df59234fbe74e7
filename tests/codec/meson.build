suites += {'codec': [files('chunk_coder_test.cpp'), []]}
