module {
  gpu.module @gemm_kernels {
    llvm.mlir.global external @gemm_shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
    llvm.func @matmul_kernel(%arg0: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}, %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}, %arg3: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}, %arg4: !llvm.ptr {llvm.align = 64 : i64, llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant}) attributes {gemm.large_result = 0 : i32, gemm.notes = ["staged", "the epilogue's matrices come through the ring"], gemm.shared_bytes = 229520 : i64, nvvm.kernel, nvvm.maxnreg = 232 : i64, nvvm.minctasm = 1 : i32, nvvm.reqntid = array<i32: 256, 1, 1>} {
      %0 = llvm.mlir.constant(7 : i64) : i64
      %1 = llvm.mlir.constant(5 : i64) : i64
      %2 = llvm.mlir.constant(3 : i64) : i64
      %3 = llvm.mlir.constant(1 : i64) : i64
      %4 = llvm.mlir.constant(0 : i64) : i64
      %5 = llvm.mlir.constant(7 : i32) : i32
      %6 = llvm.mlir.constant(5 : i32) : i32
      %7 = llvm.mlir.constant(3 : i32) : i32
      %8 = llvm.mlir.constant(2 : i32) : i32
      %9 = llvm.mlir.poison : vector<8xf32>
      %10 = llvm.mlir.undef : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %11 = llvm.mlir.constant(-9223371899382267904 : i64) : i64
      %12 = llvm.mlir.constant(4611686293338849280 : i64) : i64
      %13 = llvm.mlir.constant(4 : i32) : i32
      %14 = llvm.mlir.constant(262143 : i32) : i32
      %15 = llvm.mlir.addressof @gemm_shared : !llvm.ptr<3>
      %16 = llvm.mlir.constant(31 : i32) : i32
      %17 = llvm.mlir.constant(-1 : i32) : i32
      %18 = llvm.mlir.constant(32 : i32) : i32
      %19 = llvm.mlir.constant(0 : index) : i64
      %20 = llvm.mlir.constant(1 : index) : i64
      %21 = llvm.mlir.constant(16 : index) : i64
      %22 = llvm.mlir.constant(2 : index) : i64
      %23 = llvm.mlir.constant(4 : index) : i64
      %24 = llvm.mlir.constant(8 : index) : i64
      %25 = llvm.mlir.constant(30 : i32) : i32
      %26 = llvm.mlir.constant(6 : i32) : i32
      %27 = llvm.mlir.constant(64 : index) : i64
      %28 = llvm.mlir.constant(15 : index) : i64
      %29 = llvm.mlir.constant(384 : index) : i64
      %30 = llvm.mlir.constant(128 : index) : i64
      %31 = llvm.mlir.constant(32 : index) : i64
      %32 = llvm.mlir.constant(256 : index) : i64
      %33 = llvm.mlir.constant(24576 : index) : i64
      %34 = llvm.mlir.constant(16384 : index) : i64
      %35 = llvm.mlir.constant(2048 : index) : i64
      %36 = llvm.mlir.constant(8192 : index) : i64
      %37 = llvm.mlir.constant(1 : i32) : i32
      %38 = llvm.mlir.constant(9 : i32) : i32
      %39 = llvm.mlir.constant(0 : i32) : i32
      %40 = llvm.mlir.constant(320 : index) : i64
      %41 = llvm.mlir.constant(30 : index) : i64
      %42 = llvm.mlir.constant(true) : i1
      %43 = llvm.mlir.constant(9 : index) : i64
      %44 = llvm.mlir.constant(2 : i64) : i64
      %45 = llvm.mlir.constant(4 : i64) : i64
      %46 = llvm.mlir.constant(6 : i64) : i64
      %47 = llvm.mlir.constant(512 : i64) : i64
      %48 = llvm.mlir.constant(514 : i64) : i64
      %49 = llvm.mlir.constant(516 : i64) : i64
      %50 = llvm.mlir.constant(518 : i64) : i64
      %51 = llvm.mlir.constant(64 : i64) : i64
      %52 = llvm.mlir.constant(128 : i64) : i64
      %53 = llvm.mlir.constant(192 : i64) : i64
      %54 = llvm.mlir.constant(256 : i64) : i64
      %55 = llvm.mlir.constant(320 : i64) : i64
      %56 = llvm.mlir.constant(384 : i64) : i64
      %57 = llvm.mlir.constant(448 : i64) : i64
      %58 = llvm.mlir.constant(24 : index) : i64
      %59 = llvm.mlir.constant(false) : i1
      %60 = nvvm.read.ptx.sreg.tid.x : i32
      %61 = llvm.udiv %60, %18 : i32
      %62 = nvvm.shfl.sync  idx %17, %61, %39, %16 : i32 -> i32
      %63 = llvm.zext %62 : i32 to i64
      %64 = llvm.zext %60 : i32 to i64
      %65 = llvm.icmp "eq" %64, %19 : i64
      llvm.cond_br %65, ^bb1, ^bb2
    ^bb1:  // pred: ^bb0
      nvvm.prefetch tensormap, %arg0 : !llvm.ptr
      nvvm.prefetch tensormap, %arg1 : !llvm.ptr
      nvvm.prefetch tensormap, %arg2 : !llvm.ptr
      nvvm.prefetch tensormap, %arg3 : !llvm.ptr
      nvvm.prefetch tensormap, %arg4 : !llvm.ptr
      llvm.br ^bb2
    ^bb2:  // 2 preds: ^bb0, ^bb1
      %66 = nvvm.read.ptx.sreg.nctaid.x : i32
      %67 = llvm.zext %66 : i32 to i64
      %68 = nvvm.read.ptx.sreg.ctaid.x : i32
      %69 = llvm.zext %68 : i32 to i64
      %70 = llvm.getelementptr %15[8192] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
      %71 = llvm.getelementptr %15[229376] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
      %72 = llvm.getelementptr %15[229448] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
      llvm.cond_br %65, ^bb3, ^bb4
    ^bb3:  // pred: ^bb2
      %73 = llvm.trunc %20 : i64 to i32
      nvvm.mbarrier.init %71, %73 : !llvm.ptr<3>, i32
      %74 = llvm.trunc %21 : i64 to i32
      nvvm.mbarrier.init %72, %74 : !llvm.ptr<3>, i32
      %75 = llvm.getelementptr %71[1] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %75, %73 : !llvm.ptr<3>, i32
      %76 = llvm.getelementptr %72[1] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %76, %74 : !llvm.ptr<3>, i32
      %77 = llvm.getelementptr %71[2] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %77, %73 : !llvm.ptr<3>, i32
      %78 = llvm.getelementptr %72[2] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %78, %74 : !llvm.ptr<3>, i32
      %79 = llvm.getelementptr %71[3] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %79, %73 : !llvm.ptr<3>, i32
      %80 = llvm.getelementptr %72[3] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %80, %74 : !llvm.ptr<3>, i32
      %81 = llvm.getelementptr %71[4] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %81, %73 : !llvm.ptr<3>, i32
      %82 = llvm.getelementptr %72[4] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %82, %74 : !llvm.ptr<3>, i32
      %83 = llvm.getelementptr %71[5] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %83, %73 : !llvm.ptr<3>, i32
      %84 = llvm.getelementptr %72[5] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %84, %74 : !llvm.ptr<3>, i32
      %85 = llvm.getelementptr %71[6] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %85, %73 : !llvm.ptr<3>, i32
      %86 = llvm.getelementptr %72[6] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %86, %74 : !llvm.ptr<3>, i32
      %87 = llvm.getelementptr %71[7] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %87, %73 : !llvm.ptr<3>, i32
      %88 = llvm.getelementptr %72[7] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %88, %74 : !llvm.ptr<3>, i32
      %89 = llvm.getelementptr %71[8] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %89, %73 : !llvm.ptr<3>, i32
      %90 = llvm.getelementptr %72[8] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.init %90, %74 : !llvm.ptr<3>, i32
      nvvm.fence.mbarrier.init
      llvm.br ^bb4
    ^bb4:  // 2 preds: ^bb2, ^bb3
      nvvm.cluster.arrive.relaxed
      nvvm.cluster.wait
      %91 = llvm.udiv %69, %23 : i64
      %92 = llvm.udiv %67, %23 : i64
      llvm.cond_br %65, ^bb5, ^bb11
    ^bb5:  // pred: ^bb4
      llvm.br ^bb6(%19 : i64)
    ^bb6(%93: i64):  // 2 preds: ^bb5, ^bb9
      %94 = llvm.icmp "slt" %93, %32 : i64
      llvm.cond_br %94, ^bb7, ^bb10
    ^bb7:  // pred: ^bb6
      %95 = llvm.trunc %91 : i64 to i32
      %96 = llvm.udiv %95, %25 : i32
      %97 = llvm.mul %96, %26 : i32
      %98 = llvm.urem %95, %25 : i32
      %99 = llvm.urem %98, %26 : i32
      %100 = llvm.add %97, %99 : i32
      %101 = llvm.zext %100 : i32 to i64
      %102 = llvm.mul %101, %27 : i64
      %103 = llvm.urem %69, %23 : i64
      %104 = llvm.urem %103, %23 : i64
      %105 = llvm.mul %104, %21 : i64
      %106 = llvm.add %102, %105 : i64
      %107 = llvm.add %106, %28 : i64
      %108 = llvm.icmp "ult" %107, %29 : i64
      %109 = llvm.select %108, %arg3, %arg2 : i1, !llvm.ptr
      %110 = llvm.icmp "ult" %106, %29 : i64
      llvm.cond_br %110, ^bb8, ^bb9
    ^bb8:  // pred: ^bb7
      %111 = llvm.trunc %93 : i64 to i32
      %112 = llvm.trunc %106 : i64 to i32
      nvvm.cp.async.bulk.tensor.prefetch %109, box[%111, %112] : !llvm.ptr
      %113 = llvm.add %93, %27 : i64
      %114 = llvm.trunc %113 : i64 to i32
      nvvm.cp.async.bulk.tensor.prefetch %109, box[%114, %112] : !llvm.ptr
      llvm.br ^bb9
    ^bb9:  // 2 preds: ^bb7, ^bb8
      %115 = llvm.udiv %98, %26 : i32
      %116 = llvm.zext %115 : i32 to i64
      %117 = llvm.mul %116, %30 : i64
      %118 = llvm.mul %104, %31 : i64
      %119 = llvm.add %117, %118 : i64
      %120 = llvm.trunc %119 : i64 to i32
      %121 = llvm.trunc %93 : i64 to i32
      nvvm.cp.async.bulk.tensor.prefetch %arg4, box[%120, %121] : !llvm.ptr
      %122 = llvm.add %93, %30 : i64
      llvm.br ^bb6(%122 : i64)
    ^bb10:  // pred: ^bb6
      llvm.br ^bb11
    ^bb11:  // 2 preds: ^bb4, ^bb10
      %123 = llvm.icmp "ult" %63, %23 : i64
      llvm.cond_br %123, ^bb12, ^bb36
    ^bb12:  // pred: ^bb11
      nvvm.setmaxregister  decrease 40
      %124 = llvm.icmp "eq" %63, %19 : i64
      llvm.cond_br %124, ^bb13, ^bb35
    ^bb13:  // pred: ^bb12
      %125 = nvvm.elect.sync -> i1
      llvm.cond_br %125, ^bb14, ^bb34
    ^bb14:  // pred: ^bb13
      llvm.br ^bb15(%91, %39, %42 : i64, i32, i1)
    ^bb15(%126: i64, %127: i32, %128: i1):  // 2 preds: ^bb14, ^bb27
      %129 = llvm.icmp "slt" %126, %41 : i64
      llvm.cond_br %129, ^bb16, ^bb28
    ^bb16:  // pred: ^bb15
      %130 = llvm.trunc %126 : i64 to i32
      %131 = llvm.udiv %130, %25 : i32
      %132 = llvm.mul %131, %26 : i32
      %133 = llvm.urem %130, %25 : i32
      %134 = llvm.urem %133, %26 : i32
      %135 = llvm.add %132, %134 : i32
      %136 = llvm.udiv %133, %26 : i32
      %137 = llvm.zext %135 : i32 to i64
      %138 = llvm.mul %137, %27 : i64
      %139 = llvm.zext %136 : i32 to i64
      %140 = llvm.mul %139, %30 : i64
      %141 = llvm.urem %69, %23 : i64
      %142 = llvm.urem %141, %23 : i64
      %143 = llvm.mul %142, %31 : i64
      %144 = llvm.add %140, %143 : i64
      nvvm.griddepcontrol  wait
      llvm.br ^bb17(%19, %127, %128 : i64, i32, i1)
    ^bb17(%145: i64, %146: i32, %147: i1):  // 2 preds: ^bb16, ^bb24
      %148 = llvm.icmp "slt" %145, %40 : i64
      llvm.cond_br %148, ^bb18, ^bb25
    ^bb18:  // pred: ^bb17
      %149 = llvm.zext %146 : i32 to i64
      %150 = llvm.getelementptr %72[%149] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %151 = llvm.zext %147 : i1 to i32
      llvm.br ^bb19
    ^bb19:  // 2 preds: ^bb18, ^bb19
      %152 = nvvm.mbarrier.try_wait %150, %151 : !llvm.ptr<3>, i32 -> i1
      %153 = llvm.xor %152, %42 : i1
      llvm.cond_br %153, ^bb19, ^bb20
    ^bb20:  // pred: ^bb19
      %154 = llvm.mul %149, %33 : i64
      %155 = llvm.add %154, %34 : i64
      %156 = llvm.sub %141, %142 : i64
      %157 = llvm.shl %28, %156 : i64
      %158 = llvm.trunc %157 : i64 to i16
      %159 = llvm.mul %142, %21 : i64
      %160 = llvm.add %138, %159 : i64
      %161 = llvm.mul %142, %35 : i64
      %162 = llvm.add %161, %154 : i64
      %163 = llvm.getelementptr %70[%162] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %164 = llvm.add %160, %28 : i64
      %165 = llvm.icmp "ult" %164, %29 : i64
      %166 = llvm.select %165, %arg3, %arg2 : i1, !llvm.ptr
      %167 = llvm.icmp "ult" %160, %29 : i64
      llvm.cond_br %167, ^bb21, ^bb22
    ^bb21:  // pred: ^bb20
      %168 = llvm.ptrtoint %163 : !llvm.ptr<3> to i32
      %169 = llvm.inttoptr %168 : i32 to !llvm.ptr<7>
      %170 = llvm.getelementptr %71[%149] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %171 = llvm.trunc %145 : i64 to i32
      %172 = llvm.trunc %160 : i64 to i32
      nvvm.cp.async.bulk.tensor.shared.cluster.global %169, %166, %170, box[%171, %172] multicast_mask = %158 : !llvm.ptr<7>, !llvm.ptr
      llvm.br ^bb22
    ^bb22:  // 2 preds: ^bb20, ^bb21
      %173 = llvm.add %145, %27 : i64
      %174 = llvm.add %161, %36 : i64
      %175 = llvm.add %174, %154 : i64
      %176 = llvm.getelementptr %70[%175] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      llvm.cond_br %167, ^bb23, ^bb24
    ^bb23:  // pred: ^bb22
      %177 = llvm.ptrtoint %176 : !llvm.ptr<3> to i32
      %178 = llvm.inttoptr %177 : i32 to !llvm.ptr<7>
      %179 = llvm.getelementptr %71[%149] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %180 = llvm.trunc %173 : i64 to i32
      %181 = llvm.trunc %160 : i64 to i32
      nvvm.cp.async.bulk.tensor.shared.cluster.global %178, %166, %179, box[%180, %181] multicast_mask = %158 : !llvm.ptr<7>, !llvm.ptr
      llvm.br ^bb24
    ^bb24:  // 2 preds: ^bb22, ^bb23
      %182 = llvm.getelementptr %70[%155] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %183 = llvm.ptrtoint %182 : !llvm.ptr<3> to i32
      %184 = llvm.inttoptr %183 : i32 to !llvm.ptr<7>
      %185 = llvm.getelementptr %71[%149] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %186 = llvm.trunc %144 : i64 to i32
      %187 = llvm.trunc %145 : i64 to i32
      nvvm.cp.async.bulk.tensor.shared.cluster.global %184, %arg4, %185, box[%186, %187] : !llvm.ptr<7>, !llvm.ptr
      %188 = llvm.intr.umax(%138, %29) : (i64, i64) -> i64
      %189 = llvm.sub %188, %138 : i64
      %190 = llvm.intr.umin(%189, %27) : (i64, i64) -> i64
      %191 = llvm.mul %190, %32 : i64
      %192 = llvm.add %191, %36 : i64
      %193 = llvm.trunc %192 : i64 to i32
      nvvm.mbarrier.arrive.expect_tx %185, %193 : !llvm.ptr<3>, i32
      %194 = llvm.add %146, %37 : i32
      %195 = llvm.icmp "eq" %194, %38 : i32
      %196 = llvm.select %195, %39, %194 : i1, i32
      %197 = llvm.xor %147, %195 : i1
      %198 = llvm.add %145, %30 : i64
      llvm.br ^bb17(%198, %196, %197 : i64, i32, i1)
    ^bb25:  // pred: ^bb17
      %199 = llvm.zext %146 : i32 to i64
      %200 = llvm.getelementptr %72[%199] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %201 = llvm.zext %147 : i1 to i32
      llvm.br ^bb26
    ^bb26:  // 2 preds: ^bb25, ^bb26
      %202 = nvvm.mbarrier.try_wait %200, %201 : !llvm.ptr<3>, i32 -> i1
      %203 = llvm.xor %202, %42 : i1
      llvm.cond_br %203, ^bb26, ^bb27
    ^bb27:  // pred: ^bb26
      %204 = llvm.mul %199, %33 : i64
      %205 = llvm.getelementptr %70[%204] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %206 = llvm.ptrtoint %205 : !llvm.ptr<3> to i32
      %207 = llvm.inttoptr %206 : i32 to !llvm.ptr<7>
      %208 = llvm.getelementptr %71[%199] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %209 = llvm.trunc %144 : i64 to i32
      %210 = llvm.trunc %138 : i64 to i32
      nvvm.cp.async.bulk.tensor.shared.cluster.global %207, %arg1, %208, box[%209, %210] : !llvm.ptr<7>, !llvm.ptr
      %211 = llvm.trunc %36 : i64 to i32
      nvvm.mbarrier.arrive.expect_tx %208, %211 : !llvm.ptr<3>, i32
      %212 = llvm.add %146, %37 : i32
      %213 = llvm.icmp "eq" %212, %38 : i32
      %214 = llvm.select %213, %39, %212 : i1, i32
      %215 = llvm.xor %147, %213 : i1
      %216 = llvm.add %126, %92 : i64
      llvm.br ^bb15(%216, %214, %215 : i64, i32, i1)
    ^bb28:  // pred: ^bb15
      nvvm.griddepcontrol  launch_dependents
      %217 = llvm.zext %127 : i32 to i64
      llvm.br ^bb29(%19 : i64)
    ^bb29(%218: i64):  // 2 preds: ^bb28, ^bb32
      %219 = llvm.icmp "slt" %218, %43 : i64
      llvm.cond_br %219, ^bb30, ^bb33
    ^bb30:  // pred: ^bb29
      %220 = llvm.icmp "ult" %218, %217 : i64
      %221 = llvm.xor %128, %220 : i1
      %222 = llvm.getelementptr %72[%218] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %223 = llvm.zext %221 : i1 to i32
      llvm.br ^bb31
    ^bb31:  // 2 preds: ^bb30, ^bb31
      %224 = nvvm.mbarrier.try_wait %222, %223 : !llvm.ptr<3>, i32 -> i1
      %225 = llvm.xor %224, %42 : i1
      llvm.cond_br %225, ^bb31, ^bb32
    ^bb32:  // pred: ^bb31
      %226 = llvm.add %218, %20 : i64
      llvm.br ^bb29(%226 : i64)
    ^bb33:  // pred: ^bb29
      llvm.br ^bb34
    ^bb34:  // 2 preds: ^bb13, ^bb33
      llvm.br ^bb35
    ^bb35:  // 2 preds: ^bb12, ^bb34
      llvm.br ^bb61
    ^bb36:  // pred: ^bb11
      nvvm.setmaxregister  increase 232
      nvvm.griddepcontrol  wait
      llvm.br ^bb37(%91, %39, %59, %39 : i64, i32, i1, i32)
    ^bb37(%227: i64, %228: i32, %229: i1, %230: i32):  // 2 preds: ^bb36, ^bb57
      %231 = llvm.icmp "slt" %227, %41 : i64
      llvm.cond_br %231, ^bb38, ^bb58
    ^bb38:  // pred: ^bb37
      %232 = llvm.trunc %227 : i64 to i32
      %233 = llvm.udiv %232, %25 : i32
      %234 = llvm.mul %233, %26 : i32
      %235 = llvm.urem %232, %25 : i32
      %236 = llvm.urem %235, %26 : i32
      %237 = llvm.add %234, %236 : i32
      %238 = llvm.udiv %235, %26 : i32
      %239 = llvm.zext %237 : i32 to i64
      %240 = llvm.mul %239, %27 : i64
      %241 = llvm.zext %238 : i32 to i64
      %242 = llvm.mul %241, %30 : i64
      %243 = llvm.urem %69, %23 : i64
      %244 = llvm.urem %243, %23 : i64
      %245 = llvm.mul %244, %31 : i64
      %246 = llvm.add %242, %245 : i64
      %247 = llvm.zext %228 : i32 to i64
      %248 = llvm.getelementptr %71[%247] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %249 = llvm.zext %229 : i1 to i32
      llvm.br ^bb39
    ^bb39:  // 2 preds: ^bb38, ^bb39
      %250 = nvvm.mbarrier.try_wait %248, %249 : !llvm.ptr<3>, i32 -> i1
      %251 = llvm.xor %250, %42 : i1
      llvm.cond_br %251, ^bb39, ^bb40
    ^bb40:  // pred: ^bb39
      %252 = llvm.mul %247, %33 : i64
      %253 = llvm.add %252, %34 : i64
      %254 = llvm.add %228, %37 : i32
      %255 = llvm.icmp "eq" %254, %38 : i32
      %256 = llvm.select %255, %39, %254 : i1, i32
      %257 = llvm.xor %229, %255 : i1
      %258 = llvm.getelementptr %70[%252] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %259 = llvm.ptrtoint %258 : !llvm.ptr<3> to i32
      %260 = llvm.and %259, %14 : i32
      %261 = llvm.lshr %260, %13 : i32
      %262 = llvm.zext %261 : i32 to i64
      %263 = llvm.or %262, %12 : i64
      %264 = llvm.getelementptr %70[%253] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %265 = llvm.ptrtoint %264 : !llvm.ptr<3> to i32
      %266 = llvm.and %265, %14 : i32
      %267 = llvm.lshr %266, %13 : i32
      %268 = llvm.zext %267 : i32 to i64
      %269 = llvm.or %268, %11 : i64
      %270 = llvm.add %263, %44 : i64
      %271 = llvm.add %263, %45 : i64
      %272 = llvm.add %263, %46 : i64
      %273 = llvm.add %263, %47 : i64
      %274 = llvm.add %263, %48 : i64
      %275 = llvm.add %263, %49 : i64
      %276 = llvm.add %263, %50 : i64
      nvvm.wgmma.fence.aligned
      %277 = nvvm.wgmma.mma_async %263, %269, %10, <m = 64, n = 32, k = 16>, D[<f32>, <zero>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %278 = llvm.add %269, %51 : i64
      %279 = nvvm.wgmma.mma_async %270, %278, %277, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %280 = llvm.add %269, %52 : i64
      %281 = nvvm.wgmma.mma_async %271, %280, %279, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %282 = llvm.add %269, %53 : i64
      %283 = nvvm.wgmma.mma_async %272, %282, %281, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %284 = llvm.add %269, %54 : i64
      %285 = nvvm.wgmma.mma_async %273, %284, %283, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %286 = llvm.add %269, %55 : i64
      %287 = nvvm.wgmma.mma_async %274, %286, %285, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %288 = llvm.add %269, %56 : i64
      %289 = nvvm.wgmma.mma_async %275, %288, %287, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %290 = llvm.add %269, %57 : i64
      %291 = nvvm.wgmma.mma_async %276, %290, %289, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      nvvm.wgmma.commit.group.sync.aligned
      llvm.br ^bb41(%30, %291, %256, %257, %230 : i64, !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>, i32, i1, i32)
    ^bb41(%292: i64, %293: !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>, %294: i32, %295: i1, %296: i32):  // 2 preds: ^bb40, ^bb46
      %297 = llvm.icmp "slt" %292, %40 : i64
      llvm.cond_br %297, ^bb42, ^bb47
    ^bb42:  // pred: ^bb41
      %298 = llvm.zext %294 : i32 to i64
      %299 = llvm.getelementptr %71[%298] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %300 = llvm.zext %295 : i1 to i32
      llvm.br ^bb43
    ^bb43:  // 2 preds: ^bb42, ^bb43
      %301 = nvvm.mbarrier.try_wait %299, %300 : !llvm.ptr<3>, i32 -> i1
      %302 = llvm.xor %301, %42 : i1
      llvm.cond_br %302, ^bb43, ^bb44
    ^bb44:  // pred: ^bb43
      %303 = llvm.mul %298, %33 : i64
      %304 = llvm.add %303, %34 : i64
      %305 = llvm.add %294, %37 : i32
      %306 = llvm.icmp "eq" %305, %38 : i32
      %307 = llvm.select %306, %39, %305 : i1, i32
      %308 = llvm.xor %295, %306 : i1
      %309 = llvm.getelementptr %70[%303] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %310 = llvm.ptrtoint %309 : !llvm.ptr<3> to i32
      %311 = llvm.and %310, %14 : i32
      %312 = llvm.lshr %311, %13 : i32
      %313 = llvm.zext %312 : i32 to i64
      %314 = llvm.or %313, %12 : i64
      %315 = llvm.getelementptr %70[%304] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %316 = llvm.ptrtoint %315 : !llvm.ptr<3> to i32
      %317 = llvm.and %316, %14 : i32
      %318 = llvm.lshr %317, %13 : i32
      %319 = llvm.zext %318 : i32 to i64
      %320 = llvm.or %319, %11 : i64
      %321 = llvm.add %314, %44 : i64
      %322 = llvm.add %314, %45 : i64
      %323 = llvm.add %314, %46 : i64
      %324 = llvm.add %314, %47 : i64
      %325 = llvm.add %314, %48 : i64
      %326 = llvm.add %314, %49 : i64
      %327 = llvm.add %314, %50 : i64
      nvvm.wgmma.fence.aligned
      %328 = nvvm.wgmma.mma_async %314, %320, %293, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %329 = llvm.add %320, %51 : i64
      %330 = nvvm.wgmma.mma_async %321, %329, %328, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %331 = llvm.add %320, %52 : i64
      %332 = nvvm.wgmma.mma_async %322, %331, %330, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %333 = llvm.add %320, %53 : i64
      %334 = nvvm.wgmma.mma_async %323, %333, %332, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %335 = llvm.add %320, %54 : i64
      %336 = nvvm.wgmma.mma_async %324, %335, %334, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %337 = llvm.add %320, %55 : i64
      %338 = nvvm.wgmma.mma_async %325, %337, %336, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %339 = llvm.add %320, %56 : i64
      %340 = nvvm.wgmma.mma_async %326, %339, %338, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      %341 = llvm.add %320, %57 : i64
      %342 = nvvm.wgmma.mma_async %327, %341, %340, <m = 64, n = 32, k = 16>, D[<f32>, <one>], A[<f16>, <one>, <row>], B[<f16>, <one>, <row>] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> -> !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>
      nvvm.wgmma.commit.group.sync.aligned
      nvvm.wgmma.wait.group.sync.aligned 1
      %343 = llvm.zext %296 : i32 to i64
      %344 = llvm.urem %64, %31 : i64
      %345 = llvm.icmp "ult" %344, %23 : i64
      llvm.cond_br %345, ^bb45, ^bb46
    ^bb45:  // pred: ^bb44
      %346 = llvm.getelementptr %72[%343] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %347 = llvm.trunc %344 : i64 to i32
      %348 = nvvm.mapa %346, %347 : !llvm.ptr<3> -> !llvm.ptr<7>
      nvvm.mbarrier.arrive %348 : !llvm.ptr<7>
      llvm.br ^bb46
    ^bb46:  // 2 preds: ^bb44, ^bb45
      %349 = llvm.add %296, %37 : i32
      %350 = llvm.icmp "eq" %349, %38 : i32
      %351 = llvm.select %350, %39, %349 : i1, i32
      %352 = llvm.add %292, %30 : i64
      llvm.br ^bb41(%352, %342, %307, %308, %351 : i64, !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)>, i32, i1, i32)
    ^bb47:  // pred: ^bb41
      nvvm.wgmma.wait.group.sync.aligned 0
      %353 = llvm.zext %296 : i32 to i64
      %354 = llvm.urem %64, %31 : i64
      %355 = llvm.icmp "ult" %354, %23 : i64
      llvm.cond_br %355, ^bb48, ^bb49
    ^bb48:  // pred: ^bb47
      %356 = llvm.getelementptr %72[%353] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %357 = llvm.trunc %354 : i64 to i32
      %358 = nvvm.mapa %356, %357 : !llvm.ptr<3> -> !llvm.ptr<7>
      nvvm.mbarrier.arrive %358 : !llvm.ptr<7>
      llvm.br ^bb49
    ^bb49:  // 2 preds: ^bb47, ^bb48
      %359 = llvm.add %296, %37 : i32
      %360 = llvm.icmp "eq" %359, %38 : i32
      %361 = llvm.select %360, %39, %359 : i1, i32
      %362 = nvvm.elect.sync -> i1
      llvm.cond_br %362, ^bb50, ^bb51
    ^bb50:  // pred: ^bb49
      nvvm.cp.async.bulk.wait_group 0 {read}
      llvm.br ^bb51
    ^bb51:  // 2 preds: ^bb49, ^bb50
      nvvm.bar.warp.sync %17 : i32
      %363 = llvm.zext %294 : i32 to i64
      %364 = llvm.getelementptr %71[%363] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %365 = llvm.zext %295 : i1 to i32
      llvm.br ^bb52
    ^bb52:  // 2 preds: ^bb51, ^bb52
      %366 = nvvm.mbarrier.try_wait %364, %365 : !llvm.ptr<3>, i32 -> i1
      %367 = llvm.xor %366, %42 : i1
      llvm.cond_br %367, ^bb52, ^bb53
    ^bb53:  // pred: ^bb52
      %368 = llvm.mul %363, %33 : i64
      %369 = llvm.add %294, %37 : i32
      %370 = llvm.icmp "eq" %369, %38 : i32
      %371 = llvm.select %370, %39, %369 : i1, i32
      %372 = llvm.xor %295, %370 : i1
      %373 = llvm.sub %63, %23 : i64
      %374 = llvm.mul %373, %21 : i64
      %375 = llvm.extractvalue %293[0] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %376 = llvm.insertelement %375, %9[%39 : i32] : vector<8xf32>
      %377 = llvm.extractvalue %293[1] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %378 = llvm.insertelement %377, %376[%37 : i32] : vector<8xf32>
      %379 = llvm.extractvalue %293[2] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %380 = llvm.insertelement %379, %378[%8 : i32] : vector<8xf32>
      %381 = llvm.extractvalue %293[3] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %382 = llvm.insertelement %381, %380[%7 : i32] : vector<8xf32>
      %383 = llvm.extractvalue %293[4] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %384 = llvm.insertelement %383, %382[%13 : i32] : vector<8xf32>
      %385 = llvm.extractvalue %293[5] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %386 = llvm.insertelement %385, %384[%6 : i32] : vector<8xf32>
      %387 = llvm.extractvalue %293[6] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %388 = llvm.insertelement %387, %386[%26 : i32] : vector<8xf32>
      %389 = llvm.extractvalue %293[7] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %390 = llvm.insertelement %389, %388[%5 : i32] : vector<8xf32>
      %391 = llvm.udiv %354, %23 : i64
      %392 = llvm.add %374, %391 : i64
      %393 = llvm.urem %354, %23 : i64
      %394 = llvm.mul %393, %22 : i64
      %395 = llvm.udiv %394, %31 : i64
      %396 = llvm.mul %395, %36 : i64
      %397 = llvm.mul %392, %30 : i64
      %398 = llvm.add %396, %397 : i64
      %399 = llvm.urem %394, %31 : i64
      %400 = llvm.mul %399, %23 : i64
      %401 = llvm.add %398, %400 : i64
      %402 = llvm.udiv %397, %30 : i64
      %403 = llvm.urem %402, %24 : i64
      %404 = llvm.mul %403, %21 : i64
      %405 = llvm.xor %401, %404 : i64
      %406 = llvm.add %405, %368 : i64
      %407 = llvm.getelementptr %70[%406] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %408 = llvm.load %407 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %409 = llvm.extractelement %408[%4 : i64] : vector<2xf32>
      %410 = llvm.extractelement %408[%3 : i64] : vector<2xf32>
      %411 = llvm.add %392, %24 : i64
      %412 = llvm.mul %411, %30 : i64
      %413 = llvm.add %396, %412 : i64
      %414 = llvm.add %413, %400 : i64
      %415 = llvm.udiv %412, %30 : i64
      %416 = llvm.urem %415, %24 : i64
      %417 = llvm.mul %416, %21 : i64
      %418 = llvm.xor %414, %417 : i64
      %419 = llvm.add %418, %368 : i64
      %420 = llvm.getelementptr %70[%419] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %421 = llvm.load %420 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %422 = llvm.extractelement %421[%4 : i64] : vector<2xf32>
      %423 = llvm.extractelement %421[%3 : i64] : vector<2xf32>
      %424 = llvm.add %394, %24 : i64
      %425 = llvm.udiv %424, %31 : i64
      %426 = llvm.mul %425, %36 : i64
      %427 = llvm.add %426, %397 : i64
      %428 = llvm.urem %424, %31 : i64
      %429 = llvm.mul %428, %23 : i64
      %430 = llvm.add %427, %429 : i64
      %431 = llvm.xor %430, %404 : i64
      %432 = llvm.add %431, %368 : i64
      %433 = llvm.getelementptr %70[%432] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %434 = llvm.load %433 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %435 = llvm.extractelement %434[%4 : i64] : vector<2xf32>
      %436 = llvm.extractelement %434[%3 : i64] : vector<2xf32>
      %437 = llvm.add %426, %412 : i64
      %438 = llvm.add %437, %429 : i64
      %439 = llvm.xor %438, %417 : i64
      %440 = llvm.add %439, %368 : i64
      %441 = llvm.getelementptr %70[%440] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %442 = llvm.load %441 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %443 = llvm.extractelement %442[%4 : i64] : vector<2xf32>
      %444 = llvm.extractelement %442[%3 : i64] : vector<2xf32>
      %445 = llvm.insertelement %409, %9[%4 : i64] : vector<8xf32>
      %446 = llvm.insertelement %410, %445[%3 : i64] : vector<8xf32>
      %447 = llvm.insertelement %422, %446[%44 : i64] : vector<8xf32>
      %448 = llvm.insertelement %423, %447[%2 : i64] : vector<8xf32>
      %449 = llvm.insertelement %435, %448[%45 : i64] : vector<8xf32>
      %450 = llvm.insertelement %436, %449[%1 : i64] : vector<8xf32>
      %451 = llvm.insertelement %443, %450[%46 : i64] : vector<8xf32>
      %452 = llvm.insertelement %444, %451[%0 : i64] : vector<8xf32>
      %453 = llvm.fadd %452, %390 : vector<8xf32>
      %454 = llvm.getelementptr %15[%405] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %455 = llvm.shufflevector %453, %453 [0, 1] : vector<8xf32> 
      llvm.store %455, %454 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %456 = llvm.getelementptr %15[%418] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %457 = llvm.shufflevector %453, %453 [2, 3] : vector<8xf32> 
      llvm.store %457, %456 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %458 = llvm.getelementptr %15[%431] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %459 = llvm.shufflevector %453, %453 [4, 5] : vector<8xf32> 
      llvm.store %459, %458 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %460 = llvm.getelementptr %15[%439] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %461 = llvm.shufflevector %453, %453 [6, 7] : vector<8xf32> 
      llvm.store %461, %460 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %462 = llvm.extractvalue %293[8] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %463 = llvm.insertelement %462, %9[%39 : i32] : vector<8xf32>
      %464 = llvm.extractvalue %293[9] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %465 = llvm.insertelement %464, %463[%37 : i32] : vector<8xf32>
      %466 = llvm.extractvalue %293[10] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %467 = llvm.insertelement %466, %465[%8 : i32] : vector<8xf32>
      %468 = llvm.extractvalue %293[11] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %469 = llvm.insertelement %468, %467[%7 : i32] : vector<8xf32>
      %470 = llvm.extractvalue %293[12] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %471 = llvm.insertelement %470, %469[%13 : i32] : vector<8xf32>
      %472 = llvm.extractvalue %293[13] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %473 = llvm.insertelement %472, %471[%6 : i32] : vector<8xf32>
      %474 = llvm.extractvalue %293[14] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %475 = llvm.insertelement %474, %473[%26 : i32] : vector<8xf32>
      %476 = llvm.extractvalue %293[15] : !llvm.struct<(f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32, f32)> 
      %477 = llvm.insertelement %476, %475[%5 : i32] : vector<8xf32>
      %478 = llvm.add %394, %21 : i64
      %479 = llvm.udiv %478, %31 : i64
      %480 = llvm.mul %479, %36 : i64
      %481 = llvm.add %480, %397 : i64
      %482 = llvm.urem %478, %31 : i64
      %483 = llvm.mul %482, %23 : i64
      %484 = llvm.add %481, %483 : i64
      %485 = llvm.xor %484, %404 : i64
      %486 = llvm.add %485, %368 : i64
      %487 = llvm.getelementptr %70[%486] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %488 = llvm.load %487 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %489 = llvm.extractelement %488[%4 : i64] : vector<2xf32>
      %490 = llvm.extractelement %488[%3 : i64] : vector<2xf32>
      %491 = llvm.add %480, %412 : i64
      %492 = llvm.add %491, %483 : i64
      %493 = llvm.xor %492, %417 : i64
      %494 = llvm.add %493, %368 : i64
      %495 = llvm.getelementptr %70[%494] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %496 = llvm.load %495 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %497 = llvm.extractelement %496[%4 : i64] : vector<2xf32>
      %498 = llvm.extractelement %496[%3 : i64] : vector<2xf32>
      %499 = llvm.add %394, %58 : i64
      %500 = llvm.udiv %499, %31 : i64
      %501 = llvm.mul %500, %36 : i64
      %502 = llvm.add %501, %397 : i64
      %503 = llvm.urem %499, %31 : i64
      %504 = llvm.mul %503, %23 : i64
      %505 = llvm.add %502, %504 : i64
      %506 = llvm.xor %505, %404 : i64
      %507 = llvm.add %506, %368 : i64
      %508 = llvm.getelementptr %70[%507] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %509 = llvm.load %508 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %510 = llvm.extractelement %509[%4 : i64] : vector<2xf32>
      %511 = llvm.extractelement %509[%3 : i64] : vector<2xf32>
      %512 = llvm.add %501, %412 : i64
      %513 = llvm.add %512, %504 : i64
      %514 = llvm.xor %513, %417 : i64
      %515 = llvm.add %514, %368 : i64
      %516 = llvm.getelementptr %70[%515] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %517 = llvm.load %516 {alignment = 8 : i64} : !llvm.ptr<3> -> vector<2xf32>
      %518 = llvm.extractelement %517[%4 : i64] : vector<2xf32>
      %519 = llvm.extractelement %517[%3 : i64] : vector<2xf32>
      %520 = llvm.insertelement %489, %9[%4 : i64] : vector<8xf32>
      %521 = llvm.insertelement %490, %520[%3 : i64] : vector<8xf32>
      %522 = llvm.insertelement %497, %521[%44 : i64] : vector<8xf32>
      %523 = llvm.insertelement %498, %522[%2 : i64] : vector<8xf32>
      %524 = llvm.insertelement %510, %523[%45 : i64] : vector<8xf32>
      %525 = llvm.insertelement %511, %524[%1 : i64] : vector<8xf32>
      %526 = llvm.insertelement %518, %525[%46 : i64] : vector<8xf32>
      %527 = llvm.insertelement %519, %526[%0 : i64] : vector<8xf32>
      %528 = llvm.fadd %527, %477 : vector<8xf32>
      %529 = llvm.getelementptr %15[%485] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %530 = llvm.shufflevector %528, %528 [0, 1] : vector<8xf32> 
      llvm.store %530, %529 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %531 = llvm.getelementptr %15[%493] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %532 = llvm.shufflevector %528, %528 [2, 3] : vector<8xf32> 
      llvm.store %532, %531 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %533 = llvm.getelementptr %15[%506] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %534 = llvm.shufflevector %528, %528 [4, 5] : vector<8xf32> 
      llvm.store %534, %533 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      %535 = llvm.getelementptr %15[%514] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %536 = llvm.shufflevector %528, %528 [6, 7] : vector<8xf32> 
      llvm.store %536, %535 {alignment = 8 : i64} : vector<2xf32>, !llvm.ptr<3>
      nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
      nvvm.bar.warp.sync %17 : i32
      %537 = llvm.zext %361 : i32 to i64
      llvm.cond_br %355, ^bb54, ^bb55
    ^bb54:  // pred: ^bb53
      %538 = llvm.getelementptr %72[%537] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
      %539 = llvm.trunc %354 : i64 to i32
      %540 = nvvm.mapa %538, %539 : !llvm.ptr<3> -> !llvm.ptr<7>
      nvvm.mbarrier.arrive %540 : !llvm.ptr<7>
      llvm.br ^bb55
    ^bb55:  // 2 preds: ^bb53, ^bb54
      %541 = llvm.add %361, %37 : i32
      %542 = llvm.icmp "eq" %541, %38 : i32
      %543 = llvm.select %542, %39, %541 : i1, i32
      nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
      nvvm.bar.warp.sync %17 : i32
      %544 = nvvm.elect.sync -> i1
      llvm.cond_br %544, ^bb56, ^bb57
    ^bb56:  // pred: ^bb55
      %545 = llvm.mul %373, %35 : i64
      %546 = llvm.getelementptr %15[%545] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i8
      %547 = llvm.add %374, %240 : i64
      %548 = llvm.trunc %246 : i64 to i32
      %549 = llvm.trunc %547 : i64 to i32
      nvvm.cp.async.bulk.tensor.global.shared.cta %arg0, %546, box[%548, %549] : !llvm.ptr, <3>
      nvvm.cp.async.bulk.commit.group
      llvm.br ^bb57
    ^bb57:  // 2 preds: ^bb55, ^bb56
      %550 = llvm.add %227, %92 : i64
      llvm.br ^bb37(%550, %371, %372, %543 : i64, i32, i1, i32)
    ^bb58:  // pred: ^bb37
      %551 = nvvm.elect.sync -> i1
      llvm.cond_br %551, ^bb59, ^bb60
    ^bb59:  // pred: ^bb58
      nvvm.cp.async.bulk.wait_group 0 {read}
      llvm.br ^bb60
    ^bb60:  // 2 preds: ^bb58, ^bb59
      llvm.br ^bb61
    ^bb61:  // 2 preds: ^bb35, ^bb60
      llvm.return
    }
  }
  llvm.func @matmul(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: i64, %arg6: i64, %arg7: !llvm.ptr, %arg8: !llvm.ptr, %arg9: i64, %arg10: i64, %arg11: i64, %arg12: i64, %arg13: i64, %arg14: !llvm.ptr, %arg15: !llvm.ptr, %arg16: i64, %arg17: i64, %arg18: i64, %arg19: i64, %arg20: i64) {
    %0 = llvm.mlir.constant(229520 : i32) : i32
    %1 = llvm.mlir.constant(256 : i32) : i32
    %2 = llvm.mlir.addressof @__gemm_text_1 : !llvm.ptr
    %3 = llvm.mlir.addressof @__gemm_module : !llvm.ptr
    %4 = llvm.mlir.constant(4 : i32) : i32
    %5 = llvm.mlir.constant(1 : i64) : i64
    %6 = llvm.mlir.constant(3 : i32) : i32
    %7 = llvm.mlir.constant(64 : i64) : i64
    %8 = llvm.mlir.constant(16 : i64) : i64
    %9 = llvm.mlir.constant(2 : i32) : i32
    %10 = llvm.mlir.constant(32 : i64) : i64
    %11 = llvm.mlir.constant(30 : index) : i64
    %12 = llvm.mlir.constant(128 : i64) : i64
    %13 = llvm.mlir.constant(6 : i64) : i64
    %14 = llvm.mlir.constant(5 : i64) : i64
    %15 = llvm.alloca %14 x !llvm.ptr : (i64) -> !llvm.ptr
    %16 = llvm.alloca %13 x i64 : (i64) -> !llvm.ptr
    %17 = llvm.alloca %12 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %18 = llvm.alloca %13 x i64 : (i64) -> !llvm.ptr
    %19 = llvm.alloca %12 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %20 = llvm.alloca %13 x i64 : (i64) -> !llvm.ptr
    %21 = llvm.alloca %12 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %22 = llvm.alloca %13 x i64 : (i64) -> !llvm.ptr
    %23 = llvm.alloca %12 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %24 = llvm.alloca %13 x i64 : (i64) -> !llvm.ptr
    %25 = llvm.alloca %12 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    llvm.store %arg11, %24 : i64, !llvm.ptr
    %26 = llvm.getelementptr %24[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg10, %26 : i64, !llvm.ptr
    %27 = llvm.getelementptr %24[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg13, %27 : i64, !llvm.ptr
    %28 = llvm.getelementptr %24[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg12, %28 : i64, !llvm.ptr
    %29 = llvm.getelementptr %24[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %10, %29 : i64, !llvm.ptr
    %30 = llvm.getelementptr %24[5] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %12, %30 : i64, !llvm.ptr
    llvm.call @gemmrtEncodeTensorMap(%25, %arg8, %9, %9, %24, %9, %9) : (!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32) -> ()
    llvm.store %arg4, %22 : i64, !llvm.ptr
    %31 = llvm.getelementptr %22[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg3, %31 : i64, !llvm.ptr
    %32 = llvm.getelementptr %22[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg6, %32 : i64, !llvm.ptr
    %33 = llvm.getelementptr %22[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg5, %33 : i64, !llvm.ptr
    %34 = llvm.getelementptr %22[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %7, %34 : i64, !llvm.ptr
    %35 = llvm.getelementptr %22[5] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %8, %35 : i64, !llvm.ptr
    llvm.call @gemmrtEncodeTensorMap(%23, %arg1, %9, %9, %22, %6, %9) : (!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32) -> ()
    %36 = llvm.sub %arg3, %5 : i64
    %37 = llvm.urem %36, %8 : i64
    %38 = llvm.add %37, %5 : i64
    llvm.store %arg4, %20 : i64, !llvm.ptr
    %39 = llvm.getelementptr %20[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg3, %39 : i64, !llvm.ptr
    %40 = llvm.getelementptr %20[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg6, %40 : i64, !llvm.ptr
    %41 = llvm.getelementptr %20[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg5, %41 : i64, !llvm.ptr
    %42 = llvm.getelementptr %20[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %7, %42 : i64, !llvm.ptr
    %43 = llvm.getelementptr %20[5] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %38, %43 : i64, !llvm.ptr
    llvm.call @gemmrtEncodeTensorMap(%21, %arg1, %9, %9, %20, %6, %9) : (!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32) -> ()
    llvm.store %arg18, %18 : i64, !llvm.ptr
    %44 = llvm.getelementptr %18[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg17, %44 : i64, !llvm.ptr
    %45 = llvm.getelementptr %18[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg20, %45 : i64, !llvm.ptr
    %46 = llvm.getelementptr %18[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg19, %46 : i64, !llvm.ptr
    %47 = llvm.getelementptr %18[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %10, %47 : i64, !llvm.ptr
    %48 = llvm.getelementptr %18[5] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %7, %48 : i64, !llvm.ptr
    llvm.call @gemmrtEncodeTensorMap(%19, %arg15, %4, %9, %18, %6, %9) : (!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32) -> ()
    llvm.store %arg18, %16 : i64, !llvm.ptr
    %49 = llvm.getelementptr %16[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg17, %49 : i64, !llvm.ptr
    %50 = llvm.getelementptr %16[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg20, %50 : i64, !llvm.ptr
    %51 = llvm.getelementptr %16[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg19, %51 : i64, !llvm.ptr
    %52 = llvm.getelementptr %16[4] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %10, %52 : i64, !llvm.ptr
    %53 = llvm.getelementptr %16[5] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %8, %53 : i64, !llvm.ptr
    llvm.call @gemmrtEncodeTensorMap(%17, %arg15, %4, %9, %16, %6, %9) : (!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32) -> ()
    llvm.store %17, %15 : !llvm.ptr, !llvm.ptr
    %54 = llvm.getelementptr %15[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %19, %54 : !llvm.ptr, !llvm.ptr
    %55 = llvm.getelementptr %15[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %21, %55 : !llvm.ptr, !llvm.ptr
    %56 = llvm.getelementptr %15[3] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %23, %56 : !llvm.ptr, !llvm.ptr
    %57 = llvm.getelementptr %15[4] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %25, %57 : !llvm.ptr, !llvm.ptr
    llvm.call @gemmrtLaunch(%3, %2, %11, %6, %4, %1, %0, %15) : (!llvm.ptr, !llvm.ptr, i64, i32, i32, i32, i32, !llvm.ptr) -> ()
    llvm.return
  }
  llvm.func @gemmrtEncodeTensorMap(!llvm.ptr, !llvm.ptr, i32, i32, !llvm.ptr, i32, i32)
  llvm.mlir.global external constant @__gemm_image() {addr_space = 0 : i32} : i8
  llvm.mlir.global internal @__gemm_module() {addr_space = 0 : i32} : !llvm.struct<(i32, i32, ptr, ptr)> {
    %0 = llvm.mlir.zero : !llvm.struct<(i32, i32, ptr, ptr)>
    %1 = llvm.mlir.constant(1 : i32) : i32
    %2 = llvm.mlir.constant(90 : i32) : i32
    %3 = llvm.mlir.addressof @__gemm_image : !llvm.ptr
    %4 = llvm.insertvalue %1, %0[0] : !llvm.struct<(i32, i32, ptr, ptr)> 
    %5 = llvm.insertvalue %2, %4[1] : !llvm.struct<(i32, i32, ptr, ptr)> 
    %6 = llvm.insertvalue %3, %5[2] : !llvm.struct<(i32, i32, ptr, ptr)> 
    llvm.return %6 : !llvm.struct<(i32, i32, ptr, ptr)>
  }
  llvm.mlir.global private constant @__gemm_text_1("matmul_kernel\00") {addr_space = 0 : i32}
  llvm.func @gemmrtLaunch(!llvm.ptr, !llvm.ptr, i64, i32, i32, i32, i32, !llvm.ptr)
  llvm.func @__gemm_entry_matmul(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: !llvm.ptr) -> i32 attributes {gemm.arguments = [{type = memref<384x320xf16>}, {type = memref<320x520xf16>}, {gemm.written, type = memref<384x520xf32>}]} {
    %0 = llvm.mlir.addressof @__gemm_text_7 : !llvm.ptr
    %1 = llvm.mlir.addressof @__gemm_text_6 : !llvm.ptr
    %2 = llvm.mlir.addressof @__gemm_text_5 : !llvm.ptr
    %3 = llvm.mlir.addressof @__gemm_text_4 : !llvm.ptr
    %4 = llvm.mlir.constant(520 : i64) : i64
    %5 = llvm.mlir.constant(1 : i64) : i64
    %6 = llvm.mlir.constant(0 : index) : i64
    %7 = llvm.mlir.addressof @__gemm_text_3 : !llvm.ptr
    %8 = llvm.mlir.constant(16 : i64) : i64
    %9 = llvm.mlir.addressof @__gemm_text_2 : !llvm.ptr
    %10 = llvm.mlir.constant(0 : i64) : i64
    %11 = llvm.mlir.constant(320 : i64) : i64
    %12 = llvm.mlir.constant(384 : i64) : i64
    llvm.call @gemmrtBegin(%arg0) : (!llvm.ptr) -> ()
    %13 = llvm.ptrtoint %arg1 : !llvm.ptr to i64
    %14 = llvm.icmp "ne" %13, %10 : i64
    %15 = llvm.icmp "eq" %12, %10 : i64
    %16 = llvm.or %14, %15 : i1
    %17 = llvm.icmp "eq" %11, %10 : i64
    %18 = llvm.or %16, %17 : i1
    %19 = llvm.zext %18 : i1 to i32
    llvm.call @gemmrtRequire(%19, %9) : (i32, !llvm.ptr) -> ()
    %20 = llvm.urem %13, %8 : i64
    %21 = llvm.icmp "eq" %20, %10 : i64
    %22 = llvm.zext %21 : i1 to i32
    llvm.call @gemmrtRequire(%22, %7) : (i32, !llvm.ptr) -> ()
    %23 = llvm.ptrtoint %arg2 : !llvm.ptr to i64
    %24 = llvm.icmp "ne" %23, %10 : i64
    %25 = llvm.or %24, %17 : i1
    %26 = llvm.icmp "eq" %4, %10 : i64
    %27 = llvm.or %25, %26 : i1
    %28 = llvm.zext %27 : i1 to i32
    llvm.call @gemmrtRequire(%28, %3) : (i32, !llvm.ptr) -> ()
    %29 = llvm.urem %23, %8 : i64
    %30 = llvm.icmp "eq" %29, %10 : i64
    %31 = llvm.zext %30 : i1 to i32
    llvm.call @gemmrtRequire(%31, %2) : (i32, !llvm.ptr) -> ()
    %32 = llvm.ptrtoint %arg3 : !llvm.ptr to i64
    %33 = llvm.icmp "ne" %32, %10 : i64
    %34 = llvm.or %33, %15 : i1
    %35 = llvm.or %34, %26 : i1
    %36 = llvm.zext %35 : i1 to i32
    llvm.call @gemmrtRequire(%36, %1) : (i32, !llvm.ptr) -> ()
    %37 = llvm.urem %32, %8 : i64
    %38 = llvm.icmp "eq" %37, %10 : i64
    %39 = llvm.zext %38 : i1 to i32
    llvm.call @gemmrtRequire(%39, %0) : (i32, !llvm.ptr) -> ()
    llvm.call @matmul(%arg1, %arg1, %6, %12, %11, %11, %5, %arg2, %arg2, %6, %11, %4, %4, %5, %arg3, %arg3, %6, %12, %4, %4, %5) : (!llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, i64, i64) -> ()
    %40 = llvm.call @gemmrtEnd() : () -> i32
    llvm.return %40 : i32
  }
  llvm.func @gemmrtBegin(!llvm.ptr)
  llvm.mlir.global private constant @__gemm_text_2("matmul_memref.mlir:2:1: argument 0 is null\00") {addr_space = 0 : i32}
  llvm.func @gemmrtRequire(i32, !llvm.ptr)
  llvm.mlir.global private constant @__gemm_text_3("matmul_memref.mlir:2:1: argument 0 is not aligned to 16 bytes\00") {addr_space = 0 : i32}
  llvm.mlir.global private constant @__gemm_text_4("matmul_memref.mlir:2:1: argument 1 is null\00") {addr_space = 0 : i32}
  llvm.mlir.global private constant @__gemm_text_5("matmul_memref.mlir:2:1: argument 1 is not aligned to 16 bytes\00") {addr_space = 0 : i32}
  llvm.mlir.global private constant @__gemm_text_6("matmul_memref.mlir:2:1: argument 2 is null\00") {addr_space = 0 : i32}
  llvm.mlir.global private constant @__gemm_text_7("matmul_memref.mlir:2:1: argument 2 is not aligned to 16 bytes\00") {addr_space = 0 : i32}
  llvm.func @gemmrtEnd() -> i32
}

