<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">

    <!-- Only pulls use the network. -->
    <uses-permission android:name="android.permission.INTERNET" />

    <application>
        <!-- The drivers of the GPU and of the NPU. A device without them uses its CPU. -->
        <uses-native-library android:name="libOpenCL.so" android:required="false" />
        <uses-native-library android:name="libcdsprpc.so" android:required="false" />
    </application>
</manifest>
