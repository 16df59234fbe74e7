suites += {'manager': [files('incremental_test.cpp', 'index_test.cpp', 'manager_test.cpp', 'model_test.cpp'), []]}
