// A reduction over a block, on host memory that the kernel reaches directly.
// prints: sizes = [3] strides = [1] data =
// prints: [2016,  1,  7]
// prints: ( 2016, 1, 7 )
func.func private @printMemrefF32(memref<*xf32>)
memref.global "private" constant @table : memref<2xf32> = dense<[5.0, 7.0]>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %out = memref.alloc() : memref<3xf32>
  %any = memref.cast %out : memref<3xf32> to memref<*xf32>
  gpu.host_register %any : memref<*xf32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %number = arith.index_cast %tx : index to i32
    %value = arith.sitofp %number : i32 to f32
    %sum = gpu.all_reduce add %value uniform {} : (f32) -> f32
    %leads = arith.cmpi eq, %tx, %c0 : index
    scf.if %leads {
      %one = math.exp %value : f32
      %table = memref.get_global @table : memref<2xf32>
      %entry = memref.load %table[%c1] : memref<2xf32>
      memref.store %sum, %out[%c0] : memref<3xf32>
      memref.store %one, %out[%c1] : memref<3xf32>
      memref.store %entry, %out[%c2] : memref<3xf32>
    }
    gpu.terminator
  }
  call @printMemrefF32(%any) : (memref<*xf32>) -> ()
  %all = vector.transfer_read %out[%c0], %zero : memref<3xf32>, vector<3xf32>
  vector.print %all : vector<3xf32>
  gpu.host_unregister %any : memref<*xf32>
  return
}
