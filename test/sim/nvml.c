/* A stand-in for libnvidia-ml.so.1, without which UCX does not load its CUDA transports. */
enum {
    NVML_ERROR_DRIVER_NOT_LOADED = 9
};

int nvmlInit_v2(void);
const char *nvmlErrorString(int error);

int nvmlInit_v2(void)
{
    return NVML_ERROR_DRIVER_NOT_LOADED;
}

const char *nvmlErrorString(int error)
{
    (void)error;
    return "the simulated driver has no management library";
}
