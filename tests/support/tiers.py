"""Single cases that run in a later tier than their function's marks say, to save time."""

#: Run by `make test-slow`, and not by `make test`.
SLOW = (
    "test_a_planted_rule_is_answered_alike_from_a_file_its_frame_and_its_export[1]",
    "test_every_task_gives_its_golden_hash_and_loss[NBody]",
    "test_every_task_gives_its_golden_hash_and_loss[RotatedImages]",
    "test_every_task_gives_its_golden_hash_and_loss[Sets]",
    "test_the_config_files_compose_to_the_published_names[3]",
    "test_a_curved_truth_is_learnt_and_scored_beside_the_baselines",
    "test_predictions_are_written_beside_their_keys",
    "test_a_regulariser_that_a_file_sets_is_not_searched",
    "test_every_published_record_names_its_experiments_task_and_builds_its_algebra",
    "test_a_wrong_command[-m ",
    "test_siblings_are_planned_under_the_names_that_they_run_under",
    "test_a_dry_run_counts_the_cells",
    "test_a_complete_graph_is_dense_and_an_empty_one_diagonal",
    "test_imports_stay_light",
    "test_the_loaded_and_the_exported_net_are_the_trained_one",
    "test_a_damaged_run_is_set_aside_and_trained_again",
    "test_a_split_batch_gives_the_loss_and_gradients_of_the_whole_literal_one",
    "test_a_study_resumes_bit_for_bit[Classification]",
)
#: Run by `make test-slow ARGS='-m thorough'` alone. Most repeat a slow test in another setting.
THOROUGH = (
    "test_killed_commands_end_as_unbroken_ones_do",
    "test_kills_at_random_moments[study]",
    "test_kills_at_random_moments[best]",
    "test_a_request_to_stop_saves_first[2]",
    "test_a_killed_job_stops_no_other[submitit_local]",
    "test_a_diverging_trial_only_loses_under_any_launcher[submitit_local]",
    "test_a_failed_cell_is_reported_and_the_others_go_on[submitit_local]",
    "test_make_runs_a_whole_table[table1",
    "test_the_config_files_compose_to_the_published_names[None]",
    "test_every_whole_optimiser_of_optax_takes_its_own_steps",
    "test_a_study_resumes_bit_for_bit[NBody]",
    "test_a_study_resumes_bit_for_bit[SceneFitting]",
    "test_every_task_learns_to_its_golden_score[NBody]",
    "test_sharded_training_equals_training_on_one_device[algebra=matrix coupling=hub,ring",
    "test_an_unreachable_server_costs_no_result",
    "test_the_group_net_learns_sums_of_scikit_learns_digits",
    "test_a_planted_rule_is_answered_alike_from_a_file_its_frame_and_its_export[2]",
)
