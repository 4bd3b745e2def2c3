package gpu

var DevicesToTest = testDevices
