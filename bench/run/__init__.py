"""From a plan to saved results: each pass of each job runs in a fresh process, here or on Dask."""
