"""The machine code that all regions call: to make objects and arrays, and to call Python.

Each function's first argument is the region's block of words, which `layout.py` describes.
"""

SOURCE = """
; Move the exception that has been raised into the state.
define void @note_error(ptr %state) nounwind {
  %parts = alloca [3 x ptr]
  %value_at = getelementptr ptr, ptr %parts, i64 1
  %traceback_at = getelementptr ptr, ptr %parts, i64 2
  call void @PyErr_Fetch(ptr %parts, ptr %value_at, ptr %traceback_at)
  call void @PyErr_NormalizeException(ptr %parts, ptr %value_at, ptr %traceback_at)
  %type = load ptr, ptr %parts
  %value = load ptr, ptr %value_at
  %traceback = load ptr, ptr %traceback_at
  %has_none = icmp eq ptr %traceback, null
  br i1 %has_none, label %done, label %attach
attach:
  call i32 @PyException_SetTraceback(ptr %value, ptr %traceback)
  br label %done
done:
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %traceback)
  %error_at = getelementptr ptr, ptr %state, i64 $ERROR
  call void @replace(ptr %error_at, ptr %value)
  ret void
}

define internal void @replace(ptr %slot, ptr %new) nounwind {
  %old = load ptr, ptr %slot
  store ptr %new, ptr %slot
  call void @Py_DecRef(ptr %old)
  ret void
}

; Own a new object until `forget`. If making it failed, note that and give null.
define ptr @keep(ptr %state, ptr %object) nounwind {
entry:
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %fail, label %look
fail:
  call void @note_error(ptr %state)
  ret ptr null
look:
  %count_at = getelementptr i64, ptr %state, i64 $RECENT_COUNT
  %count = load i64, ptr %count_at
  %has_room = icmp ult i64 %count, $MOST_RECENT
  br i1 %has_room, label %recent, label %overflow
recent:
  %at = add i64 %count, $RECENT
  %slot = getelementptr ptr, ptr %state, i64 %at
  store ptr %object, ptr %slot
  %more = add i64 %count, 1
  store i64 %more, ptr %count_at
  ret ptr %object
overflow:
  %known = load ptr, ptr %state
  %is_first = icmp eq ptr %known, null
  br i1 %is_first, label %make, label %add
make:
  %made = call ptr @PyList_New(i64 0)
  store ptr %made, ptr %state
  br label %add
add:
  %kept = phi ptr [%known, %overflow], [%made, %make]
  call i32 @PyList_Append(ptr %kept, ptr %object)
  call void @Py_DecRef(ptr %object)
  ret ptr %object
}

define void @forget(ptr %state) nounwind {
  %count_at = getelementptr i64, ptr %state, i64 $RECENT_COUNT
  %count = load i64, ptr %count_at
  store i64 0, ptr %count_at
  %end = add i64 %count, $RECENT
  call void @release(ptr %state, i64 $RECENT, i64 %end)
  %is_full = icmp eq i64 %count, $MOST_RECENT
  br i1 %is_full, label %overflow, label %done
overflow:
  call void @replace(ptr %state, ptr null)
  br label %done
done:
  ret void
}

; Call a function of Python's, and keep its result. A null argument stands for None.
define ptr @call(ptr %state, ptr %function, i64 %count, ptr %arguments) nounwind {
entry:
  br label %look
look:
  %at = phi i64 [0, %entry], [%next, %fill]
  %is_left = icmp slt i64 %at, %count
  br i1 %is_left, label %fill, label %full
fill:
  %argument_at = getelementptr ptr, ptr %arguments, i64 %at
  %given = load ptr, ptr %argument_at
  %is_null = icmp eq ptr %given, null
  %argument = select i1 %is_null, ptr @none, ptr %given
  store ptr %argument, ptr %argument_at
  %next = add i64 %at, 1
  br label %look
full:
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  %kept = call ptr @keep(ptr %state, ptr %result)
  ret ptr %kept
}

; Make a float. Python finds a NaN by its identity, so `numpy.nan` has to come back as itself.
define ptr @new_float(ptr %state, i64 %bits) nounwind {
  %nan_at = getelementptr ptr, ptr %state, i64 $NAN
  %nan = load ptr, ptr %nan_at
  %has_none = icmp eq ptr %nan, null
  br i1 %has_none, label %make, label %compare
compare:
  %its_bits_at = getelementptr i64, ptr %nan, i64 $NUMBER
  %its_bits = load i64, ptr %its_bits_at
  %is_same = icmp eq i64 %bits, %its_bits
  br i1 %is_same, label %reuse, label %make
reuse:
  call void @Py_IncRef(ptr %nan)
  ret ptr %nan
make:
  %real = bitcast i64 %bits to double
  %made = call ptr @PyFloat_FromDouble(double %real)
  ret ptr %made
}

; Make an object of a tag and a word, as `layout.py` says. Null stands for None.
define internal ptr @untag(ptr %state, ptr %pair) nounwind {
  %tag = load i64, ptr %pair
  %word_at = getelementptr i64, ptr %pair, i64 1
  switch i64 %tag, label %scalar [
    i64 $AN_OBJECT, label %object
    i64 $AN_INTEGER, label %integer
    i64 $A_FLOAT, label %float ]
object:
  %given = load ptr, ptr %word_at
  %is_null = icmp eq ptr %given, null
  %item = select i1 %is_null, ptr @none, ptr %given
  call void @Py_IncRef(ptr %item)
  ret ptr %item
integer:
  %whole = load i64, ptr %word_at
  %long = call ptr @PyLong_FromLongLong(i64 %whole)
  ret ptr %long
float:
  %bits = load i64, ptr %word_at
  %double = call ptr @new_float(ptr %state, i64 %bits)
  ret ptr %double
scalar:
  %dtype = load ptr, ptr %pair
  %number = call ptr @PyArray_Scalar(ptr %word_at, ptr %dtype, ptr null)
  ret ptr %number
}

; Return the word of a recipe. `stack` points to the next of the words that were computed.
define internal i64 @word(ptr %state, ptr %recipe_at, ptr %stack) nounwind {
  %recipe = load i64, ptr %recipe_at
  %source = and i64 %recipe, 3
  %number = ashr i64 %recipe, 2
  switch i64 %source, label %in_tuple [
    i64 $IN_RECIPE, label %in_recipe
    i64 $ON_STACK, label %on_stack ]
in_recipe:
  ret i64 %number
on_stack:
  %address = load ptr, ptr %stack
  %following = getelementptr i64, ptr %address, i64 1
  store ptr %following, ptr %stack
  %computed = load i64, ptr %address
  ret i64 %computed
in_tuple:
  %slot = add i64 %source, $TUPLES
  %tuple_at = getelementptr ptr, ptr %state, i64 %slot
  %tuple = load ptr, ptr %tuple_at
  %item_at = getelementptr i64, ptr %tuple, i64 %number
  %item = load i64, ptr %item_at
  ret i64 %item
}

; Make a tuple or a list. Each item has the recipes of a tag and a word.
define ptr @pack(ptr %state, i64 %count, ptr %recipes, ptr %computed, i64 %as_list) nounwind {
entry:
  %stack = alloca ptr
  %pair = alloca [2 x i64]
  %word_at = getelementptr i64, ptr %pair, i64 1
  store ptr %computed, ptr %stack
  %tuple = call ptr @PyTuple_New(i64 %count)
  br label %look
look:
  %at = phi i64 [0, %entry], [%next, %fill]
  %is_left = icmp slt i64 %at, %count
  br i1 %is_left, label %fill, label %full
fill:
  %of_tag = getelementptr [2 x i64], ptr %recipes, i64 %at
  %of_word = getelementptr i64, ptr %of_tag, i64 1
  %tag = call i64 @word(ptr %state, ptr %of_tag, ptr %stack)
  %word = call i64 @word(ptr %state, ptr %of_word, ptr %stack)
  store i64 %tag, ptr %pair
  store i64 %word, ptr %word_at
  %item = call ptr @untag(ptr %state, ptr %pair)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %at, ptr %item)
  %next = add i64 %at, 1
  br label %look
full:
  %kept = call ptr @keep(ptr %state, ptr %tuple)
  %is_list = trunc i64 %as_list to i1
  br i1 %is_list, label %convert, label %done
convert:
  %list = call ptr @PySequence_List(ptr %kept)
  %kept_list = call ptr @keep(ptr %state, ptr %list)
  ret ptr %kept_list
done:
  ret ptr %kept
}

; Tell whether an object is such an array. `facts` has the flags that it needs, its rank, and then
; its lengths and its strides in bytes. NumPy keeps those two side by side.
define i64 @is_array(ptr %state, ptr %object, ptr %dtype, ptr %facts) nounwind {
entry:
  %type_at = getelementptr ptr, ptr %object, i64 $TYPE
  %type = load ptr, ptr %type_at
  %is_array = icmp eq ptr %type, @ndarray
  br i1 %is_array, label %look_at_dtype, label %no
look_at_dtype:
  %dtype_at = getelementptr ptr, ptr %object, i64 $DTYPE
  %its_dtype = load ptr, ptr %dtype_at
  %is_same = icmp eq ptr %its_dtype, %dtype
  br i1 %is_same, label %look_at_layout, label %compare_dtypes
compare_dtypes:
  ; An unpickled array has a dtype object of its own.
  %class_at = getelementptr ptr, ptr %dtype, i64 $TYPE
  %its_class_at = getelementptr ptr, ptr %its_dtype, i64 $TYPE
  %class = load ptr, ptr %class_at
  %its_class = load ptr, ptr %its_class_at
  %answer = call i32 @PyObject_RichCompareBool(ptr %its_dtype, ptr %dtype, i32 2)
  %has_class = icmp eq ptr %its_class, %class
  %is_equal = icmp eq i32 %answer, 1
  %has_dtype = and i1 %has_class, %is_equal
  br i1 %has_dtype, label %look_at_layout, label %no
look_at_layout:
  %flags = load i64, ptr %facts
  %rank_at = getelementptr i64, ptr %facts, i64 1
  %rank = load i64, ptr %rank_at
  %axes = getelementptr i64, ptr %facts, i64 2
  %its_flags_at = getelementptr i64, ptr %object, i64 $FLAGS
  %narrow_flags = load i32, ptr %its_flags_at
  %its_flags = zext i32 %narrow_flags to i64
  %common = and i64 %its_flags, %flags
  %has_flags = icmp eq i64 %common, %flags
  %has_axes = call i1 @has_axes(ptr %object, i64 %rank, ptr %axes)
  %is_alike = and i1 %has_flags, %has_axes
  br i1 %is_alike, label %yes, label %no
yes:
  ret i64 1
no:
  ret i64 0
}

; Compare an array's rank, lengths and strides.
define internal i1 @has_axes(ptr %array, i64 %rank, ptr %axes) alwaysinline nounwind {
entry:
  %rank_at = getelementptr i64, ptr %array, i64 $RANK
  %narrow = load i32, ptr %rank_at
  %its_rank = zext i32 %narrow to i64
  %has_rank = icmp eq i64 %its_rank, %rank
  %words = shl i64 %rank, 1
  %shape_at = getelementptr ptr, ptr %array, i64 $SHAPE
  %its_axes = load ptr, ptr %shape_at
  br i1 %has_rank, label %next_word, label %no
next_word:
  %at = phi i64 [0, %entry], [%further, %compare_word]
  %is_done = icmp eq i64 %at, %words
  br i1 %is_done, label %yes, label %compare_word
compare_word:
  %its_at = getelementptr i64, ptr %its_axes, i64 %at
  %wanted_at = getelementptr i64, ptr %axes, i64 %at
  %its = load i64, ptr %its_at
  %wanted = load i64, ptr %wanted_at
  %further = add i64 %at, 1
  %agrees = icmp eq i64 %its, %wanted
  %is_open = icmp eq i64 %wanted, $ANY
  %fits = or i1 %agrees, %is_open
  br i1 %fits, label %next_word, label %no
yes:
  ret i1 true
no:
  ret i1 false
}

; `axes` has the lengths, and then the strides in bytes.
define ptr @view(ptr %state, ptr %dtype, i64 %rank, ptr %axes, ptr %data, ptr %owner) nounwind {
  %flags_at = getelementptr i64, ptr %owner, i64 $FLAGS
  %all_flags = load i32, ptr %flags_at
  %flags = and i32 %all_flags, $IS_WRITEABLE
  %array = call ptr @new_array(ptr %dtype, i64 %rank, ptr %axes, ptr %data, i32 %flags)
  call void @Py_IncRef(ptr %owner)
  call i32 @PyArray_SetBaseObject(ptr %array, ptr %owner)
  %kept = call ptr @keep(ptr %state, ptr %array)
  ret ptr %kept
}

define internal ptr @new_array(ptr %dtype, i64 %rank, ptr %axes, ptr %data, i32 %flags) nounwind {
  %strides = getelementptr i64, ptr %axes, i64 %rank
  %narrow = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(
    ptr @ndarray, ptr %dtype, i32 %narrow, ptr %axes, ptr %strides, ptr %data, i32 %flags, ptr null)
  ret ptr %array
}

; Put an array into a slot, which takes over the reference. If nobody else has the array that was
; there, it becomes a spare: the next turn of a loop is likely to need one like it.
define void @hold(ptr %state, i64 %slot, ptr %new) nounwind {
  %slot_at = getelementptr ptr, ptr %state, i64 %slot
  %old = load ptr, ptr %slot_at
  store ptr %new, ptr %slot_at
  %is_empty = icmp eq ptr %old, null
  br i1 %is_empty, label %done, label %look
look:
  %references = load i32, ptr %old
  %is_last = icmp eq i32 %references, 1
  %type_at = getelementptr ptr, ptr %old, i64 $TYPE
  %type = load ptr, ptr %type_at
  %is_array = icmp eq ptr %type, @ndarray
  %is_last_array = and i1 %is_last, %is_array
  %may_be_spare = and i1 %is_last_array, $HAS_GIL
  br i1 %may_be_spare, label %look_at_side, label %drop
look_at_side:
  %scratch_at = getelementptr ptr, ptr %state, i64 $SCRATCH
  %scratch = load ptr, ptr %scratch_at
  %base_at = getelementptr ptr, ptr %old, i64 $BASE
  %base = load ptr, ptr %base_at
  %is_on_cpu = icmp eq ptr %scratch, null
  br i1 %is_on_cpu, label %look_at_flags, label %look_at_base
look_at_base:
  %has_no_base = icmp eq ptr %base, null
  %owner = select i1 %has_no_base, ptr %old, ptr %base
  %class_at = getelementptr ptr, ptr %owner, i64 $TYPE
  %class = load ptr, ptr %class_at
  %is_scratch = icmp eq ptr %class, %scratch
  br label %look_closer
look_at_flags:
  %flags_at = getelementptr i64, ptr %old, i64 $FLAGS
  %all_flags = load i32, ptr %flags_at
  %flags = and i32 %all_flags, $REUSABLE
  %owns_data = icmp eq i32 %flags, $REUSABLE
  br label %look_closer
look_closer:
  %is_reusable = phi i1 [%is_scratch, %look_at_base], [%owns_data, %look_at_flags]
  %watchers_at = getelementptr ptr, ptr %old, i64 $WEAK_REFERENCES
  %watchers = load ptr, ptr %watchers_at
  %is_unwatched = icmp eq ptr %watchers, null
  %is_spare = and i1 %is_reusable, %is_unwatched
  br i1 %is_spare, label %spare, label %drop
spare:
  %last_at = getelementptr i64, ptr %state, i64 $NEXT_SPARE
  %last = load i64, ptr %last_at
  %next = add i64 %last, 1
  store i64 %next, ptr %last_at
  %turn = and i64 %next, $LAST_SPARE
  %spares = getelementptr ptr, ptr %state, i64 $SPARES
  %spare_at = getelementptr ptr, ptr %spares, i64 %turn
  call void @replace(ptr %spare_at, ptr %old)
  br label %done
drop:
  call void @Py_DecRef(ptr %old)
  br label %done
done:
  ret void
}

; Fill a slot with the newest spare array of this layout, or else a new one. Null means no memory.
define ptr @allocate(ptr %state, i64 %slot, ptr %dtype, i64 %rank, ptr %axes, i64 %bytes) nounwind {
entry:
  call void @hold(ptr %state, i64 %slot, ptr null)
  %slot_at = getelementptr ptr, ptr %state, i64 %slot
  %spares = getelementptr ptr, ptr %state, i64 $SPARES
  %last_at = getelementptr i64, ptr %state, i64 $NEXT_SPARE
  %last = load i64, ptr %last_at
  br label %look
look:
  %age = phi i64 [0, %entry], [%older, %skip]
  %back = sub i64 %last, %age
  %turn = and i64 %back, $LAST_SPARE
  %spare_at = getelementptr ptr, ptr %spares, i64 %turn
  %spare = load ptr, ptr %spare_at
  %is_empty = icmp eq ptr %spare, null
  br i1 %is_empty, label %skip, label %compare
compare:
  %dtype_at = getelementptr ptr, ptr %spare, i64 $DTYPE
  %its_dtype = load ptr, ptr %dtype_at
  %has_dtype = icmp eq ptr %its_dtype, %dtype
  %has_axes = call i1 @has_axes(ptr %spare, i64 %rank, ptr %axes)
  %is_alike = and i1 %has_dtype, %has_axes
  br i1 %is_alike, label %reuse, label %skip
reuse:
  store ptr null, ptr %spare_at
  %is_newest = icmp eq i64 %age, 0
  %taken = zext i1 %is_newest to i64
  %left = sub i64 %last, %taken
  store i64 %left, ptr %last_at
  store ptr %spare, ptr %slot_at
  ret ptr %spare
skip:
  %older = add i64 %age, 1
  %is_left = icmp ule i64 %older, $LAST_SPARE
  br i1 %is_left, label %look, label %missed
missed:
  %is_large = icmp ugt i64 %bytes, $LARGE_BYTES
  br i1 %is_large, label %make_room, label %make
make_room:
  call void @release(ptr %state, i64 $SPARES, i64 $HELD)
  br label %make
make:
  %scratch_at = getelementptr ptr, ptr %state, i64 $SCRATCH
  %scratch = load ptr, ptr %scratch_at
  %is_on_cpu = icmp eq ptr %scratch, null
  br i1 %is_on_cpu, label %on_cpu, label %on_gpu
on_cpu:
  %plain = call ptr @new_array(ptr %dtype, i64 %rank, ptr %axes, ptr null, i32 0)
  br label %made
on_gpu:
  %stand_in = call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(
    ptr %scratch, ptr @make, ptr @object_and_integers, ptr %dtype, i64 %rank, ptr %axes)
  br label %made
made:
  %array = phi ptr [%plain, %on_cpu], [%stand_in, %on_gpu]
  call void @PyErr_Clear()
  store ptr %array, ptr %slot_at
  ret ptr %array
}

; Assign globals and attributes. `plan` has a tuple (input, its parent, key, is an entry) for each
; value. The input keeps what was stored last, so a value that the region has not changed does not
; undo what another thread has assigned. No bytecode runs, so no thread comes in between.
define void @store(ptr %state, ptr %inputs, ptr %plan, i64 %count,
  ptr %values, ptr %unset) nounwind {
entry:
  %objects = getelementptr ptr, ptr %inputs, i64 $TUPLE_ITEMS
  br label %look
look:
  %at = phi i64 [0, %entry], [%next, %done]
  %is_left = icmp slt i64 %at, %count
  br i1 %is_left, label %load, label %end
load:
  %value_at = getelementptr ptr, ptr %values, i64 %at
  %value = load ptr, ptr %value_at
  %is_unset = icmp eq ptr %value, %unset
  %is_null = icmp eq ptr %value, null
  %has_none = or i1 %is_unset, %is_null
  br i1 %has_none, label %done, label %compare
compare:
  %step = call ptr @PyTuple_GetItem(ptr %plan, i64 %at)
  %last_at = call ptr @input_at(ptr %objects, ptr %step, i64 0)
  %parent_at = call ptr @input_at(ptr %objects, ptr %step, i64 1)
  %key = call ptr @PyTuple_GetItem(ptr %step, i64 2)
  %kind = call ptr @PyTuple_GetItem(ptr %step, i64 3)
  %kind_number = call i64 @PyLong_AsLongLong(ptr %kind)
  %is_entry = trunc i64 %kind_number to i1
  %parent = load ptr, ptr %parent_at
  %last = load ptr, ptr %last_at
  %is_same = icmp eq ptr %value, %last
  br i1 %is_same, label %same, label %new
same:
  br i1 %is_entry, label %done, label %read
read:
  ; The value may so far be the class's, and the instance is to have one of its own.
  %present = call ptr @PyObject_GetAttr(ptr %parent, ptr %key)
  %is_gone = icmp eq ptr %present, null
  br i1 %is_gone, label %cleared, label %again
again:
  call i32 @PyObject_SetAttr(ptr %parent, ptr %key, ptr %present)
  call void @Py_DecRef(ptr %present)
  br label %cleared
cleared:
  call void @PyErr_Clear()
  br label %done
new:
  call void @Py_IncRef(ptr %value)
  call void @replace(ptr %last_at, ptr %value)
  %assign = select i1 %is_entry, ptr @PyObject_SetItem, ptr @PyObject_SetAttr
  %status = call i32 %assign(ptr %parent, ptr %key, ptr %value)
  %has_failed = icmp slt i32 %status, 0
  br i1 %has_failed, label %fail, label %done
fail:
  call void @note_error(ptr %state)
  br label %done
done:
  %next = add i64 %at, 1
  br label %look
end:
  ret void
}

define internal ptr @input_at(ptr %objects, ptr %step, i64 %field) nounwind {
  %number = call ptr @PyTuple_GetItem(ptr %step, i64 %field)
  %at = call i64 @PyLong_AsLongLong(ptr %number)
  %address = getelementptr ptr, ptr %objects, i64 %at
  ret ptr %address
}

; Drop the objects in some slots.
define void @release(ptr %state, i64 %first, i64 %end) nounwind {
entry:
  br label %look
look:
  %at = phi i64 [%first, %entry], [%next, %drop], [%next, %load]
  %is_left = icmp slt i64 %at, %end
  br i1 %is_left, label %load, label %done
load:
  %slot = getelementptr ptr, ptr %state, i64 %at
  %object = load ptr, ptr %slot
  %next = add i64 %at, 1
  %is_empty = icmp eq ptr %object, null
  br i1 %is_empty, label %look, label %drop
drop:
  call void @replace(ptr %slot, ptr null)
  br label %look
done:
  ret void
}

; Run a parallel block. Other threads of Python may run meanwhile, as they may beside NumPy's loops.
define void @share_tasks(ptr %board, i64 %tasks, ptr %part, ptr %arguments) nounwind {
  %is_single = icmp slt i64 %tasks, 2
  br i1 %is_single, label %alone, label %shared
alone:
  call void %part(ptr %arguments)
  ret void
shared:
  %thread = call ptr @PyEval_SaveThread()
  call void @lead(ptr %board, ptr %part, ptr %arguments)
  call void @PyEval_RestoreThread(ptr %thread)
  ret void
}

; Call one of the launcher's methods. Return 1 if it has raised.
define internal i64 @by_python(ptr %state, ptr %gpu, ptr %name, i64 %a, i64 %b, i64 %c) nounwind {
  %launcher = call ptr @gpu_word(ptr %gpu, i64 $LAUNCHER)
  %result = call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(
    ptr %launcher, ptr %name, ptr @integers, i64 %a, i64 %b, i64 %c)
  %failed = icmp eq ptr %result, null
  br i1 %failed, label %fail, label %done
fail:
  call void @note_error(ptr %state)
  ret i64 1
done:
  call void @Py_DecRef(ptr %result)
  ret i64 0
}

define internal ptr @gpu_word(ptr %gpu, i64 %at) nounwind {
  %address = getelementptr ptr, ptr %gpu, i64 %at
  %word = load ptr, ptr %address
  ret ptr %word
}

; Start one of the region's kernels. If the driver refuses, Python makes room or names the cause.
define i64 @launch(ptr %state, ptr %gpu, i64 %number, i64 %groups, i64 %arguments) nounwind {
  %list = alloca i64
  %is_empty = icmp eq i64 %groups, 0
  br i1 %is_empty, label %nothing, label %choose
nothing:
  ret i64 0
choose:
  %function = call ptr @gpu_word(ptr %gpu, i64 $LAUNCH)
  %is_null = icmp eq ptr %function, null
  br i1 %is_null, label %python, label %driver
python:
  %failed = call i64 @by_python(
    ptr %state, ptr %gpu, ptr @launch_name, i64 %number, i64 %groups, i64 %arguments)
  ret i64 %failed
driver:
  store i64 %arguments, ptr %list
  %count_at = getelementptr i64, ptr %gpu, i64 $LAUNCHES
  atomicrmw add ptr %count_at, i64 1 monotonic
  %kernel_at = add i64 %number, $KERNELS
  %kernel = call ptr @gpu_word(ptr %gpu, i64 %kernel_at)
  %stream = call ptr @gpu_word(ptr %gpu, i64 $STREAM)
  %width = trunc i64 %groups to i32
  %status = call i32 %function(ptr %kernel, i32 %width, i32 1, i32 1, i32 $GROUP_SIZE, i32 1, i32 1,
    i32 0, ptr %stream, ptr %list, ptr null)
  %has_started = icmp eq i32 %status, 0
  br i1 %has_started, label %nothing, label %python
}

; Copy from the GPU to the stack. Since that is not pinned, CUDA's driver waits for the copy.
define i64 @fetch(ptr %state, ptr %gpu, i64 %target, i64 %address, i64 %bytes) nounwind {
  %function = call ptr @gpu_word(ptr %gpu, i64 $COPY_TO_HOST)
  %is_null = icmp eq ptr %function, null
  br i1 %is_null, label %python, label %driver
python:
  %failed = call i64 @by_python(
    ptr %state, ptr %gpu, ptr @fetch_name, i64 %target, i64 %address, i64 %bytes)
  ret i64 %failed
driver:
  %count_at = getelementptr i64, ptr %gpu, i64 $WAITS
  atomicrmw add ptr %count_at, i64 1 monotonic
  %stream = call ptr @gpu_word(ptr %gpu, i64 $STREAM)
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 %function(i64 %target, i64 %address, i64 %bytes, ptr %stream)
  call void @PyEval_RestoreThread(ptr %thread)
  %has_arrived = icmp eq i32 %status, 0
  br i1 %has_arrived, label %done, label %python
done:
  ret i64 0
}

@launch_name = private constant [7 x i8] c"launch\\00"
@fetch_name = private constant [6 x i8] c"fetch\\00"
@make = private constant [5 x i8] c"make\\00"
@object_and_integers = private constant [4 x i8] c"OLL\\00"
@integers = private constant [4 x i8] c"LLL\\00"
@none = external global i8
@ndarray = external global i8
declare void @lead(ptr, ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare void @PyErr_Clear()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallMethod(ptr, ptr, ptr, ...)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyArray_Scalar(ptr, ptr, ptr)
declare ptr @PyList_New(i64)
declare i32 @PyList_Append(ptr, ptr)
declare ptr @PySequence_List(ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare i32 @PyObject_SetAttr(ptr, ptr, ptr)
declare i32 @PyObject_SetItem(ptr, ptr, ptr)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)
"""
