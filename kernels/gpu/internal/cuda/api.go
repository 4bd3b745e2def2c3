package cuda

import "unsafe"

// This file is the part of cuda.h that the package uses, under the header's names. A test compares the two.

type (
	handle  uintptr
	result  int32
	ordinal int32
)

type functions struct {
	Init             func(flags uint32) result
	DriverGetVersion func(*int32) result
	GetErrorString   func(result, **byte) result

	DeviceGetCount           func(*int32) result
	DeviceGet                func(*ordinal, int32) result
	DeviceGetName            func(*byte, int32, ordinal) result
	DeviceGetUuid            func(*cuUUID, ordinal) result  `c:"_v2"`
	DeviceTotalMem           func(*uintptr, ordinal) result `c:"_v2"`
	DeviceGetAttribute       func(value *int32, attribute uint32, _ ordinal) result
	DevicePrimaryCtxSetFlags func(ordinal, uint32) result `c:"_v2"`
	DevicePrimaryCtxRetain   func(*handle, ordinal) result
	DevicePrimaryCtxRelease  func(ordinal) result `c:"_v2"`
	CtxSetCurrent            func(handle) result

	MemGetInfo              func(free, total *uintptr) result                          `c:"_v2"`
	MemAlloc                func(address *uint64, bytes uintptr) result                `c:"_v2"`
	MemFree                 func(address uint64) result                                `c:"_v2"`
	MemHostGetDevicePointer func(address *uint64, _ unsafe.Pointer, _ uint32) result   `c:"_v2"`
	MemHostRegister         func(_ unsafe.Pointer, bytes uintptr, flags uint32) result `c:"_v2"`
	MemHostUnregister       func(unsafe.Pointer) result
	MemHostAlloc            func(_ *unsafe.Pointer, bytes uintptr, flags uint32) result
	MemFreeHost             func(unsafe.Pointer) result
	MemcpyAsync             func(to, from uint64, bytes uintptr, stream handle) result

	ModuleLoadDataEx  func(module *handle, image unsafe.Pointer, count uint32, options *uint32, values *uintptr) result
	ModuleUnload      func(handle) result
	ModuleGetFunction func(function *handle, module handle, name *byte) result
	FuncSetAttribute  func(function handle, attribute uint32, value int32) result
	LaunchKernelEx    func(_ *cuLaunchConfig, function handle, parameters, extra *unsafe.Pointer) result

	StreamCreate       func(stream *handle, flags uint32) result
	StreamSynchronize  func(handle) result
	StreamDestroy      func(handle) result                     `c:"_v2"`
	StreamBeginCapture func(stream handle, mode uint32) result `c:"_v2"`
	StreamEndCapture   func(stream handle, graph *handle) result

	GraphInstantiateWithFlags func(executable *handle, graph handle, flags uint64) result
	GraphLaunch               func(executable, stream handle) result
	GraphDestroy              func(handle) result
	GraphExecDestroy          func(handle) result

	EventCreate          func(event *handle, flags uint32) result
	EventRecordWithFlags func(event, stream handle, flags uint32) result
	EventElapsedTime     func(milliseconds *float32, start, end handle) result
	EventDestroy         func(handle) result `c:"_v2"`
}

type cuUUID struct{ bytes [16]byte }

type cuLaunchConfig struct {
	gridDimX, gridDimY, gridDimZ    uint32
	blockDimX, blockDimY, blockDimZ uint32
	sharedMemBytes                  uint32
	hStream                         handle
	attrs                           *cuLaunchAttribute
	numAttrs                        uint32
}

type cuLaunchAttribute struct {
	id    uint32
	value [8]uint64 // a union
}

// Results.
const (
	CUDA_SUCCESS                       = 0
	CUDA_ERROR_OUT_OF_MEMORY           = 2
	CUDA_ERROR_DEINITIALIZED           = 4
	CUDA_ERROR_ECC_UNCORRECTABLE       = 214
	CUDA_ERROR_NVLINK_UNCORRECTABLE    = 220
	CUDA_ERROR_UNSUPPORTED_PTX_VERSION = 222
	CUDA_ERROR_CONTAINED               = 226
	CUDA_ERROR_ILLEGAL_ADDRESS         = 700
	CUDA_ERROR_LAUNCH_TIMEOUT          = 702
	CUDA_ERROR_CONTEXT_IS_DESTROYED    = 709
	CUDA_ERROR_ASSERT                  = 710
	CUDA_ERROR_HARDWARE_STACK_ERROR    = 714
	CUDA_ERROR_ILLEGAL_INSTRUCTION     = 715
	CUDA_ERROR_MISALIGNED_ADDRESS      = 716
	CUDA_ERROR_INVALID_ADDRESS_SPACE   = 717
	CUDA_ERROR_INVALID_PC              = 718
	CUDA_ERROR_LAUNCH_FAILED           = 719
	CUDA_ERROR_UNKNOWN                 = 999
)

// Other enumerations and flags.
const (
	CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT                         = 16
	CU_DEVICE_ATTRIBUTE_INTEGRATED                                   = 18
	CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR                     = 75
	CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR                     = 76
	CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN            = 97
	CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES = 100
	CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED            = 113

	CU_CTX_SCHED_SPIN              = 0x1
	CU_MEMHOSTALLOC_DEVICEMAP      = 0x2
	CU_MEMHOSTREGISTER_DEVICEMAP   = 0x2
	CU_MEMHOSTREGISTER_READ_ONLY   = 0x8
	CU_STREAM_NON_BLOCKING         = 0x1
	CU_STREAM_CAPTURE_MODE_RELAXED = 2
	CU_EVENT_RECORD_EXTERNAL       = 0x1
	CU_JIT_ERROR_LOG_BUFFER        = 5

	CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES                    = 6
	CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES       = 8
	CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6
)
