# cudnn-frontend's headers, which only the build needs. NVIDIA ships them in a Python wheel, which pip fetches from the
# index that it is set up for. Without a network, pass -DLOCKSTEP_CUDNN_FRONTEND=<folder of cudnn_frontend.h>.
set(version 1.35.1)
set(folder ${PROJECT_BINARY_DIR}/cudnn-frontend-${version})
set(LOCKSTEP_CUDNN_FRONTEND "" CACHE PATH "The folder that holds cudnn_frontend.h; fetched with pip if empty")
set(cudnn_frontend_headers ${LOCKSTEP_CUDNN_FRONTEND})
if(NOT cudnn_frontend_headers)
  set(cudnn_frontend_headers ${folder}/include)
  if(NOT EXISTS ${cudnn_frontend_headers}/cudnn_frontend.h)
    message(STATUS "Lockstep: fetching cudnn-frontend ${version} with pip")
    # Any Python version's wheel has the same headers.
    execute_process(
      COMMAND python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary=:all:
              --python-version 3.12 --dest ${folder} nvidia-cudnn-frontend==${version}
      RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "pip could not fetch nvidia-cudnn-frontend ${version}. Install python3-pip, or set "
                          "LOCKSTEP_CUDNN_FRONTEND to the folder that holds cudnn_frontend.h.")
    endif()
    file(GLOB wheel ${folder}/*.whl)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} PATTERNS include/*)
  endif()
endif()
