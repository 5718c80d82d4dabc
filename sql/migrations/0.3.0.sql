-- One-off steps of the update from 0.3.0. C functions are not made anew, so one that is no longer used goes here.
DROP FUNCTION IF EXISTS gpu_config._knock(int[], text[], int[], int);
DROP FUNCTION IF EXISTS gpu_config._run_test_probe(text);
DROP FUNCTION IF EXISTS gpu_config._own_claims();
