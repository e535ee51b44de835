/* Older loaders reject a driver that lacks any table, even one that it leaves empty. */

#define EMPTY_TABLE(name)                                                                          \
    __attribute__((visibility("default"))) int name##ProcAddrTable(int version, void *table) {     \
        (void)version, (void)table;                                                                \
        return 0;                                                                                  \
    }

EMPTY_TABLE(zeGetCommandQueue)
EMPTY_TABLE(zeGetImage)
EMPTY_TABLE(zeGetFence)
EMPTY_TABLE(zeGetSampler)
EMPTY_TABLE(zeGetPhysicalMem)
EMPTY_TABLE(zeGetVirtualMem)
EMPTY_TABLE(zesGetScheduler)
EMPTY_TABLE(zesGetPerformanceFactor)
EMPTY_TABLE(zesGetEngine)
EMPTY_TABLE(zesGetStandby)
EMPTY_TABLE(zesGetFirmware)
EMPTY_TABLE(zesGetMemory)
EMPTY_TABLE(zesGetFabricPort)
EMPTY_TABLE(zesGetPsu)
EMPTY_TABLE(zesGetFan)
EMPTY_TABLE(zesGetLed)
EMPTY_TABLE(zesGetRas)
EMPTY_TABLE(zesGetDiagnostics)
EMPTY_TABLE(zesGetOverclock)
EMPTY_TABLE(zetGetDevice)
EMPTY_TABLE(zetGetContext)
EMPTY_TABLE(zetGetCommandList)
EMPTY_TABLE(zetGetModule)
EMPTY_TABLE(zetGetKernel)
EMPTY_TABLE(zetGetMetricGroup)
EMPTY_TABLE(zetGetMetric)
EMPTY_TABLE(zetGetMetricStreamer)
EMPTY_TABLE(zetGetMetricQueryPool)
EMPTY_TABLE(zetGetMetricQuery)
EMPTY_TABLE(zetGetTracerExp)
EMPTY_TABLE(zetGetDebug)
