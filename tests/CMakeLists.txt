shapejit_add_folders(support ir reference cache codegen jit cuda_sim cuda runtime seeds tune cli fuzz)
